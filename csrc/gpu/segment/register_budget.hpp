// How many rows a segment kernel keeps in registers and shared memory. That changes its speed, and
// no result.
#pragma once

#include <span>

#include "gpu/segment/geometry.hpp"
#include "program/launch.hpp"

namespace serrate::detail::gpu {

struct RegisterBudget {
  RegisterBudget(const Program& program, std::span<const SegmentOperand> inputs, Geometry geometry,
                 const Target& target);

  int registers = 0;  // The most for a thread, or 0 to leave that to the compiler.
  int rows = 1;       // In a thread's registers.
  int tile_rows = 0;  // In a warp's tile of shared memory, if it has one.
};

}  // namespace serrate::detail::gpu
