// Runs a GEMM's epilogue on each finished block of sums, while that is still in cache.
#pragma once

#include "cpu/interpreter/frame.hpp"
#include "cpu/matmul/reduction.hpp"

namespace serrate::detail::cpu {

// One thread's state. It is the Frame's tile: a rectangle of the result.
class EpilogueTile final : public BlockConsumer {
 public:
  // `totals` is null unless the epilogue has a reducer.
  EpilogueTile(const MatmulLaunch& launch, SegmentTotals* totals);

  void consume(const GemmProblem& block, OutputMatrix sums) override;

  std::int64_t elements(Level /*level*/) const { return rows_ * columns_; }
  std::byte* destination(const KernelCall& call) const;
  static const std::byte* input(int /*slot*/) { return nullptr; }  // It has no lookup.
  void perform(const KernelCall& call, std::byte* scratch);

 private:
  const std::byte* load(const KernelCall& call, std::byte* scratch);
  void copy_by_segment(std::byte* to, const MatmulOperand& input, int size) const;
  void store(const KernelCall& call);
  std::byte* corner_of_output(int slot, int size) const;
  bool streams(int size) const { return result_elements_ * size >= kStreamedBytes; }

  const Kernels& kernels_ = kernels();
  const MatmulLaunch& launch_;
  const Plan& plan_;
  Frame frame_;
  std::int64_t result_elements_;

  // With a reducer: the calls that compute its argument, which value that is, and the accumulators.
  SegmentTotals* totals_;
  KernelCalls unrounded_;
  int reduced_ = -1;
  std::vector<std::byte> accumulators_;

  // The current tile.
  std::int64_t matrix_ = 0;
  std::int64_t row_ = 0;
  std::int64_t column_ = 0;
  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
  Matrix sums_ = {};
};

}  // namespace serrate::detail::cpu
