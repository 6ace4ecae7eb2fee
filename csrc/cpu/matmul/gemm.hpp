// Single-threaded GEMM with packing. gemm.cpp explains the loops.
#pragma once

#include "cpu/matmul/depth_blocking.hpp"
#include "cpu/runtime/scratch.hpp"

namespace serrate::detail::cpu {

class Gemm {
 public:
  // BLIS's NC: the most columns for which a packed block of `b` fits in L2.
  static std::int64_t max_columns(const MatmulKernels& kernels, std::int64_t depth);

  Gemm(const MatmulKernels& kernels, const GemmProblem& largest, BlockConsumer* consumer = nullptr);
  Gemm(const Gemm&) = delete;
  Gemm& operator=(const Gemm&) = delete;
  ~Gemm();

  // `next` is this thread's next problem, whose `b` is prefetched. It may be null.
  void multiply(const GemmProblem& problem, const GemmProblem* next);

 private:
  // The scratch holds packed `b` at offset 0, then packed `a`, then sums.
  struct ScratchOffsets {
    std::int64_t a;
    std::int64_t sums;
    std::int64_t end;
  };

  std::int64_t rows_at_once(const GemmProblem& problem) const;
  ScratchOffsets offsets_for(const GemmProblem& largest) const;
  bool reads_in_place(const Matrix& x, std::int64_t rows, std::int64_t columns) const;
  void pack_b(GemmBlock& block, const Matrix& b);
  void multiply_row_panels(GemmBlock& block, PrefetchStream& next_b);
  PrefetchStream prefetch_stream_of_b(const GemmProblem& now, const GemmProblem* next,
                                      std::int64_t begin) const;
  void multiply_rows(const GemmProblem& problem, const GemmProblem* next);

  const MatmulKernels& kernels_;
  DepthBlocking blocking_;
  ScratchOffsets offsets_;
  Scratch scratch_;

  // Which block of `b` is packed now, so that it is not packed again for more rows or problems.
  struct Packed {
    const std::byte* b = nullptr;
    std::int64_t depth = 0;
    std::int64_t columns = 0;

    bool operator==(const Packed&) const = default;
  } packed_;
};

}  // namespace serrate::detail::cpu
