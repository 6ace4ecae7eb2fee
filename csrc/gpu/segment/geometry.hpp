// How the segment family lays threads over rows (see kernels/batch.h and teams.h).
#pragma once

#include <cstdint>

#include "gpu/codegen/target.hpp"
#include "program/program.hpp"

namespace serrate::detail::gpu {

// Widths with the same geometry share their kernels.
struct Geometry {
  Geometry(const Program& program, std::int64_t width);

  int columns;           // In a pack: the vector that one thread loads.
  bool one_pack;         // Whether that is a whole row.
  int lanes;             // The team's width in threads, and so the packs in a column tile.
  int depth;             // The rows that a team takes at once.
  int accumulators = 1;  // That each thread fills in turn: more than 1 only in small blocks.
  int threads;           // In a block.

  // With teams that the target has room for. Sums keep one order on all targets without warps.
  Geometry fitted(const Program& program, const Target& target) const;

  int block_teams() const { return threads / (lanes * depth); }
};

// An upper bound on the size of the kernels' Totals or Aggregate, for each column.
std::int64_t totals_bytes(const Program& program);

}  // namespace serrate::detail::gpu
