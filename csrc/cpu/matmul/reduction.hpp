// Reduces an epilogue's rows over each segment.
//
// A segment is cut into chunks of a fixed size, counted from its start. One thread folds a chunk's
// rows in order, and the chunks are then folded in order, so threads never change a result.
#pragma once

#include <vector>

#include "cpu/matmul/partition.hpp"

namespace serrate::detail::cpu {

// What the threads of one launch share.
class SegmentTotals {
 public:
  SegmentTotals(const MatmulLaunch& launch, Reducer reducer);

  // Of one row of accumulators.
  std::int64_t row_bytes() const { return launch_.columns * size_; }

  // Moves both ends of a task back to where their chunks start.
  Task in_whole_chunks(const GemmBatch& batch, Task task) const;
  // Folds a contiguous tile into a thread's row of accumulators, and stores the chunks that end.
  void add(std::byte* accumulators, const std::byte* tile, Range rows, Range columns);
  // Writes the results of empty segments, and of those with several chunks.
  void finish();

 private:
  void reset(std::byte* accumulators, std::int64_t count) const;
  void fold(std::byte* accumulators, const std::byte* from, std::int64_t rows,
            std::int64_t width) const;
  std::byte* partial_totals(std::int64_t segment, std::int64_t first_row);
  void write(std::int64_t segment, const std::byte* totals, Range columns) const;

  const MatmulLaunch& launch_;
  const std::int64_t* offsets_;
  std::int64_t size_;  // Of an accumulator.
  const FoldKernels& fold_;
  std::vector<std::byte> partials_;
};

}  // namespace serrate::detail::cpu
