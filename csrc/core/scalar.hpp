// Scalars as operands: their type promotion, their range checks and their bits.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/value.hpp"
#include "serrate/scalar.hpp"

namespace serrate::detail {

std::string format_scalar(Scalar scalar);

// The dtype of a scalar on its own: bool, int64 or float32.
DType default_dtype(Scalar scalar);
// The promoted dtype of a tensor and a scalar. The scalar is weakly typed: it adopts the tensor's
// dtype if its kind allows.
DType result_type(DType dtype, Scalar scalar);

// Whether an integer or bool dtype holds the number exactly. Floats hold anything, by rounding.
bool holds(DType dtype, Scalar scalar);
// Throws ValueError unless `holds`.
void check_holds(std::string_view op, std::string_view what, DType dtype, Scalar scalar);
// Throws ValueError if float32, chosen by default, would damage the number (see float32_ruins).
void check_default_float(std::string_view op, double value);

// The number as a scalar value of `dtype`. If the dtype doesn't hold it, this throws OverflowError
// for an integer and ValueError for a float.
ValuePtr scalar_value(std::string_view op, Scalar scalar, DType dtype);
// A scalar's bits in its storage dtype rather than its compute type, in the low bytes.
std::uint64_t stored_bits(const Value& scalar);

// The ends of a dtype's range, which are infinite for floats.
Scalar lowest(DType dtype);
Scalar highest(DType dtype);

}  // namespace serrate::detail
