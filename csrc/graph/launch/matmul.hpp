// Turns strided values into launches of the matmul (GEMM) kernel family.
#pragma once

#include "core/value.hpp"
#include "serrate/linalg.hpp"

namespace serrate::detail {

// In all three, `a` and `b` have the dtype of `result`, a row-major spec that is allocated and
// filled.

// Batched GEMM: (..., m, k) times (..., k, n), whose batch axes broadcast.
void launch_matmul(const Value& a, const Value& b, Value& result, Precision precision);
// Grouped GEMM, with a matrix for each segment: (B, kRagged, k) times (B, k, n).
void launch_segment_matmul(const Value& a, const Value& b, Value& result, Precision precision);
// Sums over each segment's rows: (B, kRagged, m) and (B, kRagged, n) give (B, m, n).
void launch_segment_outer(const Value& a, const Value& b, Value& result, Precision precision);

}  // namespace serrate::detail
