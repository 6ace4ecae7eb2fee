// Combined loops: up to four of a segment Program's calls as one.
//
// Apart, a segment's value is copied to each of its rows, an op meets it with the rows, another op
// follows, and a sum reads that, all through L1. A combined loop reads the segment's value where it
// lies, keeps what is between in registers, and stores only what another call needs. It also
// prefetches the coming rows, so that memory is busy during every pass.
// kernels/combined.cpp lists the pairs of ops.
#pragma once

#include <memory>
#include <optional>

#include "cpu/interpreter/plan.hpp"

namespace serrate::detail::cpu {

struct Combination {
  CombinedKernel kernel = nullptr;
  int input = -1;  // The input that its rows are loaded from as they are, if any.
  // Which half of the coming rows a cheap loop prefetches, or -1 for a costly one, which takes all.
  int half = -1;
  bool keeps_results = false;     // Whether anything but the sum reads them.
  bool is_only_stored = false;    // Whether that is one store.
  std::optional<KernelCall> sum;  // The reduce or accumulate call that it stands for.
};

// The plan with combined loops, or null if it would have none. It has the same values and slots.
std::shared_ptr<const Plan> with_combined_loops(const Program& program, const Plan& plan);

}  // namespace serrate::detail::cpu
