// The results of the sort family that depend on which sorted keys are equal.
#pragma once

#include <cstdint>
#include <span>

#include "program/launch.hpp"

namespace serrate::detail::cpu {

// Writes the ranks of the segment that starts at row `start`, given its order.
void write_ranks(const SortLaunch& launch, std::int64_t start, std::span<const std::int64_t> order);

// After the keys are sorted: packs the distinct ones of each segment together, and counts them.
void drop_repeats(const SortLaunch& launch);

}  // namespace serrate::detail::cpu
