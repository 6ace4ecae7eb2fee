// Exact arithmetic and comparisons between an integer array and a floating-point scalar.
//
// No dtype holds both exactly, and a device may lack float64. So the host splits the scalar into
// integers, and passes them as scalar operands. The recorded ops do not depend on its value.
#pragma once

#include <optional>
#include <span>

#include "program/op.hpp"
#include "serrate/array.hpp"

namespace serrate::detail {

// Three scalars, by which `x op number` is where(decides, answer, x op value) for any x of `dtype`.
struct IntegerBound {
  Array value;
  Array decides;
  Array answer;
};
IntegerBound integer_bound(Op op, DType dtype, double number);

// An exact comparison, or a float32 sum or difference that is rounded once. Nothing for other ops
// and other operands.
std::optional<Array> integer_with_float(Op op, std::span<const Operand> operands);

}  // namespace serrate::detail
