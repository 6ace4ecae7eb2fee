// Chains: consecutive cheap float32 calls along a dense last axis, run as one.
//
// Apart, each call writes a tile that the next one reads, and a segment's statistics and a norm's
// weight are first copied to every row. A chain takes a block of elements through all its ops in
// registers, reads such operands where they lie, and stores only what is needed later.
#pragma once

#include <vector>

#include "cpu/interpreter/plan.hpp"
#include "program/launch.hpp"

namespace serrate::detail::cpu {

// A ChainStep before a tile has given it an address.
struct Link {
  ChainStep::Code code;
  int value = -1;  // The operand.
  // The call whose result it stores, sums or prefetches, or else the skipped one that would have
  // repeated the operand. Null for an operand that is in the frame.
  const KernelCall* call = nullptr;
};

// Calls to run as they are, and then a chain, which may be empty.
struct Stage {
  KernelCalls calls;
  std::vector<Link> chain;
};

bool suits_chains(const SegmentLaunch& launch);

// The links point into `calls`.
std::vector<Stage> stages_of(const SegmentLaunch& launch, const KernelCalls& calls);

}  // namespace serrate::detail::cpu
