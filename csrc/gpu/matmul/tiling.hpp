// Chooses how a matmul is cut into tiles (see kernels/tiles.h). It launches nothing.
#pragma once

#include <span>
#include <string>

#include "gpu/codegen/target.hpp"
#include "gpu/runtime/arguments.hpp"
#include "program/launch.hpp"

namespace serrate::detail::gpu {

#include "gpu/matmul/kernels/matmul_arguments.h"

// What one kernel's blocks compute, and how fast.
struct TileShape {
  int rows = 0;
  int columns = 0;
  int depth = 0;          // Of a panel.
  int resident = 1;       // The blocks that a multiprocessor needs at once to reach `rate`,
  double rate = 1;        // which is in multiply-adds a cycle.
  bool overlaps = false;  // Whether a block multiplies one tile while it finishes another.
};

struct Tiling {
  int choice = 0;  // Among the shapes that were offered.
  MatmulShape shape = {};
  i64 jobs = 0;

  i64 tiles() const { return jobs * shape.row_tiles.value * shape.column_tiles.value; }
};

// The shape, and the split-K factor, that should take the least time on that many
// multiprocessors. `pack` is the number of elements that the kernels would load and store at once.
Tiling choose_tiling(const MatmulLaunch& matmul, std::span<const TileShape> shapes,
                     int multiprocessors, int pack);

// Whether each operand is K-major (contiguous along the depth) or MN-major. Kernels are compiled
// for it.
struct MatmulLayout {
  explicit MatmulLayout(const MatmulLaunch& matmul);
  MatmulLayout(DType of, bool a, bool b) : dtype(of), a_k_major(a), b_k_major(b) {}

  std::string key() const;

  DType dtype;  // Integers are unsigned, which wrap to the same bits.
  bool a_k_major;
  bool b_k_major;
};

// What every matmul source has after common_text: tiles.h and what that needs. Its first kernels
// are these.
std::string tiles_text(const MatmulLayout& layout, bool has_epilogue);
enum MatmulKernel : std::uint8_t { kCutChunks, kMergeSplits, kFirstGemm };

}  // namespace serrate::detail::gpu
