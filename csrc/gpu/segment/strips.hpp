// How threads share the segments of a reduction over a dense last axis (see
// kernels/dense_segments.h). That changes its speed, and no result.
#pragma once

#include <optional>

#include "gpu/codegen/target.hpp"
#include "program/launch.hpp"

namespace serrate::detail::gpu {

// A strip is the adjacent rows of width 1 that one thread loads at once. Lengths are rounded up to
// a few classes, which share their kernels.
struct Strips {
  int rows;        // In a strip: a power of two that divides the length.
  int count;       // That a thread holds.
  int always = 0;  // How many of them lie inside the segment at every length of the class.
  int chunks = 1;  // In a segment. If there are several, it has a block, with a warp for each.

  int block_threads() const { return kWarpThreads * (chunks > 1 ? chunks : 4); }
  int block_segments() const { return chunks > 1 ? 1 : block_threads() / kWarpThreads * rows; }
};

// Nothing unless the launch has equal segments of width 1 that fit in registers.
std::optional<Strips> strips_for(const SegmentLaunch& segment, const Target& target);

}  // namespace serrate::detail::gpu
