// The source of the sort kernels (see kernels/sort.h).
#pragma once

#include "gpu/codegen/source.hpp"
#include "gpu/runtime/arguments.hpp"
#include "gpu/segment/schedule.hpp"

namespace serrate::detail::gpu {

#include "gpu/sort/kernels/sort_arguments.h"

enum SortKernel : std::uint8_t {
  kSortSegments,
  kCountTiles,
  kScatterTiles,
  kMeasureGroups,
  kSortInBlocks
};
// In the digit that one pass sorts by. Without warps, every thread needs counts of its own.
int digit_bits(const Target& target);
// Whether a tile of keys fits in its shared memory.
bool stages_tiles(const Target& target);
Source sort_source(int key_bytes, bool keys_only, const Target& target = {});

}  // namespace serrate::detail::gpu
