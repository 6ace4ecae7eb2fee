// Where segments lie, and how threads share them.
#pragma once

#include <cstdint>

#include "cpu/runtime/threads.hpp"
#include "program/launch.hpp"

namespace serrate::detail::cpu {

// The row at which a segment starts. `segment` may be the count.
inline std::int64_t start_of(const Segmentation& batch, std::int64_t segment) {
  if (batch.segments == nullptr) return segment * batch.length;
  return static_cast<const std::int64_t*>(batch.segments->offsets->data)[segment];
}

inline std::int64_t length_of(const Segmentation& batch, std::int64_t segment) {
  return start_of(batch, segment + 1) - start_of(batch, segment);
}

// The first segment for which `reached` holds, or the count.
std::int64_t first_segment(const Segmentation& batch, auto reached) {
  Range unknown = {0, batch.count};
  while (unknown.size() > 0) {
    const std::int64_t middle = unknown.begin + unknown.size() / 2;
    unknown = reached(middle) ? Range{unknown.begin, middle} : Range{middle + 1, unknown.end};
  }
  return unknown.begin;
}

// One of `parts` ranges of segments that cost about the same, given the cost of all the segments
// before any one.
Range part_by_cost(const Segmentation& batch, std::int64_t parts, std::int64_t index,
                   auto cost_before) {
  if (parts == 1) return {0, batch.count};
  const Range costs = part_of(cost_before(batch.count), parts, index);
  const auto first_from = [&](std::int64_t cost) {
    return first_segment(batch, [&](std::int64_t segment) { return cost_before(segment) >= cost; });
  };
  return {first_from(costs.begin), first_from(costs.end)};
}

// Visits the segments longer than `length`. Each contains a row whose index is a multiple of that,
// so only those are looked up.
void for_segments_above(const Segmentation& batch, std::int64_t length, auto visit) {
  std::int64_t previous = -1;
  for (std::int64_t row = 0; row < batch.total(); row += length) {
    const std::int64_t segment =
        first_segment(batch, [&](std::int64_t each) { return start_of(batch, each + 1) > row; });
    if (segment != previous && length_of(batch, segment) > length) visit(segment);
    previous = segment;
  }
}

}  // namespace serrate::detail::cpu
