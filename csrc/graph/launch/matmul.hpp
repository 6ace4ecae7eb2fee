// Fits real values to the matmul family, and runs it.
#pragma once

#include "core/value.hpp"
#include "serrate/linalg.hpp"

namespace serrate::detail {

// In all three, `a` and `b` have the dtype of `result`, which is a row-major spec that they fill.

// (..., m, k) and (..., k, n), whose batch axes broadcast.
void launch_matmul(const Value& a, const Value& b, Value& result, Precision precision);
// (B, kRagged, k) and (B, k, n).
void launch_segment_matmul(const Value& a, const Value& b, Value& result, Precision precision);
// (B, kRagged, m) and (B, kRagged, n).
void launch_segment_outer(const Value& a, const Value& b, Value& result, Precision precision);

}  // namespace serrate::detail
