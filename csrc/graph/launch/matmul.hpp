// Fits real values to the matmul family, and runs it.
#pragma once

#include "core/value.hpp"
#include "serrate/linalg.hpp"

namespace serrate::detail {

// In all three, `a` and `b` have the dtype of `result`, which is a row-major spec that they fill.

// (..., m, k) and (..., k, n), whose batch axes broadcast.
void multiply_matrices(const Value& a, const Value& b, Value& result, Precision precision);
// (B, kRagged, k) and (B, k, n).
void multiply_by_segment(const Value& a, const Value& b, Value& result, Precision precision);
// (B, kRagged, m) and (B, kRagged, n).
void multiply_along_segments(const Value& a, const Value& b, Value& result, Precision precision);

}  // namespace serrate::detail
