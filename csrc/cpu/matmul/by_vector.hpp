// Multiplies a matrix by a vector on one thread, reading the matrix where it lies.
#pragma once

#include <algorithm>

#include "cpu/matmul/sums.hpp"
#include "cpu/runtime/scratch.hpp"

namespace serrate::detail::cpu {

// For products of one column, whose `a` has contiguous rows or contiguous columns.
class ByVector {
 public:
  ByVector(const MatmulKernels& kernels, const Product& largest)
      : kernels_(kernels),
        by_rows_(has_contiguous_rows(largest)),
        sums_(kernels, block_depth()),
        vector_bytes_(
            round_up(std::min(largest.depth, block_depth()) * kernels.compute_size, kLineBytes)),
        scratch_(vector_bytes_ +
                 std::min(largest.rows, kMaxVectorRows) * sums_.bytes_per_element(largest.depth)) {}

  void multiply(const Product& whole) const {
    for (std::int64_t row = 0; row < whole.rows; row += kMaxVectorRows) {
      const Product product =
          whole.piece({row, std::min(row + kMaxVectorRows, whole.rows)}, {0, 1});
      std::byte* scratch = scratch_.data() + vector_bytes_;
      sums_.compute(product, scratch, [&](Range depth, Target sums, bool add) {
        const VectorKernel kernel = by_rows_ ? kernels_.dot_rows : kernels_.add_columns;
        kernel(sums.data, from(product.a, 0, depth.begin, product.size), vector(product, depth),
               product.rows, depth.size(), add);
      });
    }
  }

 private:
  // A single column passes for both. Its rows have one element, so either kernel gives its bits.
  static bool has_contiguous_rows(const Product& product) {
    const Strides strides = product.a.strides;
    return strides.column == 1 && (strides.row != 1 || product.depth > 1);
  }

  std::int64_t block_depth() const { return by_rows_ ? kernels_.dot_depth : kBlockDepth; }

  // A block of the vector, contiguous and in the compute type.
  const std::byte* vector(const Product& product, Range depth) const {
    const Matrix block = from(product.b, depth.begin, 0, product.size);
    if (block.strides.row == 1 && kernels_.narrow == nullptr) return block.data;
    kernels_.pack(scratch_.data(), {0, kernels_.tile_columns}, transposed(block), 1, depth.size());
    return scratch_.data();
  }

  const MatmulKernels& kernels_;
  bool by_rows_;
  Sums sums_;
  std::int64_t vector_bytes_;
  Scratch scratch_;  // A block of the vector, then sums.
};

}  // namespace serrate::detail::cpu
