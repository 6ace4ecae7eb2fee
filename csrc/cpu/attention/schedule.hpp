// Shares the problems of an attention launch among threads. No choice here changes a result.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/attention/problem.hpp"

namespace serrate::detail::cpu::attention {

// Which results a task writes. The backward pass makes the weights again for each.
enum class Results : std::uint8_t {
  all,
  of_columns,  // The output, or the gradient of q.
  of_keys,     // The gradients of k and v.
};

// Consecutive whole problems, or a run of one problem's tiles along either axis.
struct Task {
  Range problems;  // Numbered as segment * groups + group.
  Results results = Results::all;
  Range part;  // The columns or keys, unless it writes all.
  double cost = 0;
};

// The costliest come first.
std::vector<Task> schedule(const Tiling& tiling);

}  // namespace serrate::detail::cpu::attention
