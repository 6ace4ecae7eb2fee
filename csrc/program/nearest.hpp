// What the nearest family is given: for each query, it finds the best k keys of its segment.
//
// A pair's cost is summed over the columns in order, so it has the same bits in any batch. The
// lowest cost is the best, NaN the worst, and of equal costs the earlier key is the better.
#pragma once

#include <cstdint>

#include "program/launch.hpp"

namespace serrate::detail {

inline constexpr std::int64_t kMaxNearestKeys = (std::int64_t{1} << 31) - 1;  // In a segment.

// A segment's row r starts segment * segment_stride + (start + r) * strides.row elements from
// `memory`, where `start` is the segment's first row in the batch. Any stride may be 0 or negative.
struct NearestOperand : Segmentation {
  Memory memory;
  std::int64_t segment_stride;
  RowStrides strides;
};

// There is at least one query.
struct NearestLaunch {
  DType dtype;  // float32 or float64.
  // Whether a pair's value is its dot product, and its cost the negative of that. Otherwise both
  // are its sum of squared differences.
  bool is_dot;
  NearestOperand queries;
  NearestOperand keys;
  std::int64_t width;  // May be 0.
  std::int64_t k;      // From 1.
  // Each segment's keys are cut into this many runs, some maybe empty, which are searched apart.
  std::int64_t parts;
  std::int64_t part_length;

  // Both are contiguous (queries, parts, k), with the best first. Where a run has too few keys, the
  // value is `missing` and the position is -(the segment's keys + 1).
  Memory values;
  Memory positions;  // int64, from the segment's start.
  double missing;
};

}  // namespace serrate::detail
