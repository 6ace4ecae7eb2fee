// Counts of tuples, which may be far beyond int64, and the refusal of those that cannot be stored.
#pragma once

#include <cstdint>
#include <functional>

#include "serrate/array.hpp"

namespace serrate::detail {

using TupleCount = __uint128_t;

// The number of ways to choose n of `length`. It is exact below 10**36, and stops there.
TupleCount binomial(std::int64_t length, std::int64_t n);

// The tuples of a batch, before any is made.
struct TupleCensus {
  Device device;
  std::int64_t segments;
  std::int64_t members;    // Of a tuple.
  std::int64_t row_bytes;  // Of a member.
  TupleCount bound;        // No segment has more tuples.
  // One segment's count. It is called only if `bound` is alarming.
  std::function<TupleCount(std::int64_t)> count_on_host;
  // Each segment's count, on the device. It is called only if none overflows.
  std::function<Tensor()> counts;
};

// Segments with a row for each tuple. Throws MemoryError, with their number, if they cannot fit.
Segments tuple_segments(const TupleCensus& census);

}  // namespace serrate::detail
