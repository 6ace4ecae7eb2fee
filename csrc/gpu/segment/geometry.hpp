// How the segment family lays threads over rows (see kernels/batch.h and teams.h).
#pragma once

#include <cstdint>

#include "gpu/codegen/target.hpp"
#include "program/program.hpp"

namespace serrate::detail::gpu {

// Widths with the same geometry share their kernels.
struct Geometry {
  Geometry(const Program& program, std::int64_t width);

  int columns;      // In a pack.
  bool one_pack;    // Whether that is a whole row.
  int lanes;        // The packs in a slab.
  int depth;        // The rows that a team takes at once.
  int strands = 1;  // That each thread takes in turn.
  int threads;      // In a block.

  // With teams that the target has room for. Sums keep one order on all targets without warps.
  Geometry fitted(const Program& program, const Target& target) const;

  int block_teams() const { return threads / (lanes * depth); }
};

// An upper bound on the size of the kernels' Totals or Link, for each column.
std::int64_t totals_bytes(const Program& program);

}  // namespace serrate::detail::gpu
