// Single-threaded GEMV, which reads the matrix in place.
#pragma once

#include <algorithm>

#include "cpu/matmul/depth_blocking.hpp"
#include "cpu/runtime/scratch.hpp"

namespace serrate::detail::cpu {

// For problems of one column, whose `a` is row-major or column-major.
class Gemv {
 public:
  Gemv(const MatmulKernels& kernels, const GemmProblem& largest)
      : kernels_(kernels),
        by_rows_(has_contiguous_rows(largest)),
        blocking_(kernels, block_depth()),
        vector_bytes_(
            round_up(std::min(largest.depth, block_depth()) * kernels.compute_size, kLineBytes)),
        scratch_(vector_bytes_ + std::min(largest.rows, kMaxVectorRows) *
                                     blocking_.bytes_per_element(largest.depth)) {}

  void multiply(const GemmProblem& whole) const {
    for (std::int64_t row = 0; row < whole.rows; row += kMaxVectorRows) {
      const GemmProblem problem =
          whole.subproblem({row, std::min(row + kMaxVectorRows, whole.rows)}, {0, 1});
      std::byte* scratch = scratch_.data() + vector_bytes_;
      blocking_.compute(problem, scratch, [&](Range depth, OutputMatrix sums, bool add) {
        const VectorKernel kernel = by_rows_ ? kernels_.dot_rows : kernels_.add_columns;
        kernel(sums.data, from(problem.a, 0, depth.begin, problem.size), vector(problem, depth),
               problem.rows, depth.size(), add);
      });
    }
  }

 private:
  // A single column is both row-major and column-major, and either kernel gives it the same bits.
  static bool has_contiguous_rows(const GemmProblem& problem) {
    const Strides strides = problem.a.strides;
    return strides.column == 1 && (strides.row != 1 || problem.depth > 1);
  }

  std::int64_t block_depth() const { return by_rows_ ? kernels_.dot_depth : kBlockDepth; }

  // A block of the vector, contiguous and in the compute type.
  const std::byte* vector(const GemmProblem& problem, Range depth) const {
    const Matrix block = from(problem.b, depth.begin, 0, problem.size);
    if (block.strides.row == 1 && kernels_.narrow == nullptr) return block.data;
    kernels_.pack_a(scratch_.data(), {0, kernels_.tile_columns}, transposed(block), 1,
                    depth.size());
    return scratch_.data();
  }

  const MatmulKernels& kernels_;
  bool by_rows_;
  DepthBlocking blocking_;
  std::int64_t vector_bytes_;
  Scratch scratch_;  // A block of the vector, then sums.
};

}  // namespace serrate::detail::cpu
