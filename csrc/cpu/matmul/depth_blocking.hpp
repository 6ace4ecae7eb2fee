// Blocking along the depth (K). It fixes the order of summation, which depends on nothing but the
// depth.
//
// The depth is cut into blocks, and a kernel sums each from zero. The blocks of a group are added
// in order, and then the groups are. So up to a depth of a million, no accumulator has more than
// kBlockDepth terms. A half type keeps float32 totals to the end, and is rounded once.
#pragma once

#include <algorithm>

#include "cpu/matmul/problem.hpp"

namespace serrate::detail::cpu {

class DepthBlocking {
 public:
  static constexpr std::int64_t kGroupBlocks = 64;

  DepthBlocking(const MatmulKernels& kernels, std::int64_t block_depth,
                BlockConsumer* consumer = nullptr)
      : kernels_(kernels), block_depth_(block_depth), consumer_(consumer) {}

  // Scratch bytes per output element, for sums that cannot be accumulated in `out` itself.
  std::int64_t bytes_per_element(std::int64_t depth) const {
    const int copies = int{totals_in_scratch()} + int{depth > kGroupBlocks * block_depth_};
    return copies * kernels_.compute_size;
  }

  // Writes `problem.out`, or else calls the consumer. `sum_block(range, sums, add)` stores the sums
  // over a range of the depth, or adds them.
  template <class SumBlock>
  void compute(const GemmProblem& problem, std::byte* scratch, SumBlock sum_block) const {
    OutputMatrix totals = problem.out;
    if (totals_in_scratch()) {
      totals = {scratch, problem.columns};
      scratch += problem.rows * problem.columns * kernels_.compute_size;
    }
    const OutputMatrix group = {scratch, problem.columns};
    const std::int64_t block = even_block_depth(problem.depth);
    for (std::int64_t first = 0; first < problem.depth; first += kGroupBlocks * block) {
      const std::int64_t end = std::min(first + kGroupBlocks * block, problem.depth);
      for (std::int64_t at = first; at < end; at += block) {
        sum_block(Range{at, std::min(at + block, end)}, first == 0 ? totals : group, at > first);
      }
      if (first > 0) by_row(problem, kernels_.add, totals, kernels_.compute_size, group);
    }
    if (consumer_ != nullptr) {
      if (problem.depth == 0) std::fill(totals.data, scratch, std::byte{});
      consumer_->consume(problem, totals);
    } else if (kernels_.narrow != nullptr) {
      by_row(problem, kernels_.narrow, problem.out, kernels_.size, totals);
    }
  }

 private:
  bool totals_in_scratch() const { return consumer_ != nullptr || kernels_.narrow != nullptr; }

  // Evens out the blocks, since a shallow last one would be mostly overhead.
  std::int64_t even_block_depth(std::int64_t depth) const {
    if (depth <= block_depth_) return block_depth_;
    return round_up(divide_up(depth, divide_up(depth, block_depth_)),
                    kernels_.paired ? kPairedDepthUnit : 16);
  }

  void by_row(const GemmProblem& problem, ConvertKernel kernel, OutputMatrix to,
              std::int64_t to_size, OutputMatrix sums) const {
    const bool contiguous = to.stride == problem.columns;
    if (contiguous) return kernel(to.data, sums.data, problem.rows * problem.columns);
    for (std::int64_t row = 0; row < problem.rows; ++row) {
      kernel(to.data + row * to.stride * to_size,
             sums.data + row * sums.stride * kernels_.compute_size, problem.columns);
    }
  }

  const MatmulKernels& kernels_;
  std::int64_t block_depth_;
  BlockConsumer* consumer_;
};

}  // namespace serrate::detail::cpu
