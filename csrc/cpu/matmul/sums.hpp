// The order of a product's sums, which depends on nothing but the depth.
//
// The depth is cut into blocks, and a kernel sums each from zero. The blocks of a group are added
// in order, and then the groups are. So up to a depth of a million, no running sum has more than
// kBlockDepth terms. A half type keeps float32 totals to the end, and is rounded once.
#pragma once

#include <algorithm>

#include "cpu/matmul/product.hpp"

namespace serrate::detail::cpu {

class Sums {
 public:
  static constexpr std::int64_t kGroupBlocks = 64;

  Sums(const MatmulKernels& kernels, std::int64_t block_depth)
      : kernels_(kernels), block_depth_(block_depth) {}

  // The scratch that each element of a result needs, since `out` cannot hold its sums.
  std::int64_t bytes_per_element(std::int64_t depth) const {
    const int copies = int{kernels_.narrow != nullptr} + int{depth > kGroupBlocks * block_depth_};
    return copies * kernels_.compute_size;
  }

  // Writes `product.out`. `sum_block(range, sums, add)` stores the sums over a range of the depth,
  // or adds them.
  template <class SumBlock>
  void compute(const Product& product, std::byte* scratch, SumBlock sum_block) const {
    Target totals = product.out;
    if (kernels_.narrow != nullptr) {
      totals = {scratch, product.columns};
      scratch += product.rows * product.columns * kernels_.compute_size;
    }
    const Target group = {scratch, product.columns};
    const std::int64_t step = even_step(product.depth);
    for (std::int64_t first = 0; first < product.depth; first += kGroupBlocks * step) {
      const std::int64_t end = std::min(first + kGroupBlocks * step, product.depth);
      for (std::int64_t at = first; at < end; at += step) {
        sum_block(Range{at, std::min(at + step, end)}, first == 0 ? totals : group, at > first);
      }
      if (first > 0) by_row(product, kernels_.add, totals, kernels_.compute_size, group);
    }
    if (kernels_.narrow != nullptr) {
      by_row(product, kernels_.narrow, product.out, kernels_.size, totals);
    }
  }

 private:
  // Blocks of about one size, since a shallow last one would cost more than it computes.
  std::int64_t even_step(std::int64_t depth) const {
    if (depth <= block_depth_) return block_depth_;
    return round_up(divide_up(depth, divide_up(depth, block_depth_)), 16);
  }

  void by_row(const Product& product, ConvertKernel kernel, Target to, std::int64_t to_size,
              Target sums) const {
    const bool contiguous = to.stride == product.columns;
    if (contiguous) return kernel(to.data, sums.data, product.rows * product.columns);
    for (std::int64_t row = 0; row < product.rows; ++row) {
      kernel(to.data + row * to.stride * to_size,
             sums.data + row * sums.stride * kernels_.compute_size, product.columns);
    }
  }

  const MatmulKernels& kernels_;
  std::int64_t block_depth_;
};

}  // namespace serrate::detail::cpu
