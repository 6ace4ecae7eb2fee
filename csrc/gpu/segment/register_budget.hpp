#pragma once

#include <span>

#include "gpu/segment/geometry.hpp"
#include "program/launch.hpp"

namespace serrate::detail::gpu {

// How much the threads of a segment kernel hold at once. It changes their speed, and no result.
struct Holding {
  Holding(const Program& program, std::span<const SegmentOperand> inputs, Geometry geometry,
          const Target& target);

  int registers = 0;  // The most for a thread, or 0 to leave that to the compiler.
  int rows = 1;       // In a thread's registers.
  int tile_rows = 0;  // In a warp's tile of shared memory, if it has one.
};

}  // namespace serrate::detail::gpu
