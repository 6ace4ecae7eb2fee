// What the select family is given: it finds the positions of the best k keys of each line, or the
// keys at given ranks.
#pragma once

#include <cstdint>

#include "program/launch.hpp"

namespace serrate::detail {

// Up to this k, the positions come with the best first. Beyond it they come in rising order, so
// that a stable sort of their keys finishes the job.
inline constexpr std::int64_t kMaxRanked = 32;

// Maps a key's bits to an unsigned integer of the same size, which is lower for a better key.
struct KeyOrder {
  KeyOrder(DType dtype, bool largest)
      : flip(largest ? ~std::uint64_t{0} >> (64 - 8 * size_of(dtype)) : 0) {
    if (is_float(dtype) || is_signed_integer(dtype)) {
      sign = std::uint64_t{1} << (8 * size_of(dtype) - 1);
    }
    has_magnitude = is_float(dtype) || dtype == DType::boolean;
    if (dtype == DType::float16) infinity = 0x7c00;
    if (dtype == DType::bfloat16) infinity = 0x7f80;
    if (dtype == DType::float32) infinity = 0x7f800000;
    if (dtype == DType::float64) infinity = 0x7ff0000000000000;
  }

  std::uint64_t flip;      // Every bit, if the largest is the best.
  std::uint64_t sign = 0;  // The sign bit, if there is one.
  // Whether the other bits are a magnitude. All magnitudes above `infinity` are then equal, and the
  // largest: the NaNs of a float, and the nonzero bytes of a bool.
  bool has_magnitude = false;
  std::uint64_t infinity = 0;
};

// A line is one column of one segment, and has at most kMaxSortedRows keys. Of equal keys the
// earlier is the better. NaN counts as the largest, and -0 as 0. There is at least one key.
struct SelectLaunch : Segmentation {
  std::int64_t columns;
  DType dtype;  // Any.
  bool largest;
  Memory keys;
  // In elements. Any may be 0 or negative. With a table, a segment starts at its first row instead.
  std::int64_t segment_stride;
  RowStrides strides;

  std::int64_t k;            // From 1 to the longest length.
  const SegmentTable* kept;  // With a table: its lengths, cut to k.
  Memory positions;          // Contiguous int64: (rows that are kept, columns).
};

// For each line, it finds the key that a rising sort would put at a given rank, and the next one.
// The last key is its own next. -0 is below 0, and a line with a NaN gives NaN for both. An empty
// line gives anything. There is at least one key, and all the arrays are contiguous.
struct OrderStatisticsLaunch : Segmentation {
  std::int64_t columns;
  DType dtype;    // A compute type.
  Memory keys;    // (rows, columns).
  Memory ranks;   // int64 (segments, columns). Each is below its line's length.
  Memory values;  // (segments, columns, 2).
};

}  // namespace serrate::detail
