// Shares the problems of an attention launch among threads.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/attention/problem.hpp"

namespace serrate::detail::cpu::attention {

// Which results a task writes.
enum class Results : std::uint8_t {
  all,
  of_columns,  // The output, or the gradient of q.
  of_keys,     // The gradients of k and v.
  partial,     // The softmax's state after one chunk of keys.
};

// Consecutive whole problems, or a run of one problem's tiles along either axis.
struct Task {
  Range problems;  // Numbered as segment * groups + group.
  Results results = Results::all;
  Range part;                   // The columns or keys, unless it writes all.
  std::int64_t partial_at = 0;  // In bytes, where a partial result goes.
  double cost = 0;
};

// A problem whose partial results lie one after another, and are merged in that order.
struct ChunkedProblem {
  std::int64_t index;
  Range bytes;
};

// In the forward pass, a problem with one tile of columns and many keys is always cut into chunks.
// That is decided by the segment alone, and no other choice here changes a result.
struct Schedule {
  explicit Schedule(const Tiling& tiling);

  std::vector<Task> tasks;  // The costliest come first.
  bool threaded = false;
  std::vector<ChunkedProblem> chunked;
  std::int64_t partial_bytes = 0;
};

// The size of one partial result: for each column, a maximum, a sum and a row of the output.
inline std::int64_t partial_size(const Problem& problem, const Tiling& tiling) {
  const std::int64_t elements = 2 * tiling.padded(problem.columns) +
                                problem.columns * tiling.padded(tiling.launch.value_width);
  return round_up(elements * tiling.gemm.compute_size, kLineBytes);
}

}  // namespace serrate::detail::cpu::attention
