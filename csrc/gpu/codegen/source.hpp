// The source of some kernels, complete but for the engine's dialect header.
#pragma once

#include <string>
#include <vector>

#include "gpu/codegen/target.hpp"

namespace serrate::detail::gpu {

// What a kernel's blocks take.
struct BlockSize {
  int threads = 0;
  int shared_bytes = 0;  // Dynamic shared memory, which only CUDA has.
};

// Kernels that compile together. A launch names one by its index in `kernels`.
struct Source {
  std::string text;
  std::vector<const char*> kernels;
  Target target;  // As it was given, but with exactly the threads in these kernels' blocks.
  // For each kernel, where they are not the target's threads with no dynamic shared memory.
  std::vector<BlockSize> blocks = {};
};

}  // namespace serrate::detail::gpu
