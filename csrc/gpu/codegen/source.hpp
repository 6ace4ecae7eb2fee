// The source of some kernels, complete but for the engine's dialect header.
#pragma once

#include <string>
#include <vector>

#include "gpu/codegen/target.hpp"

namespace serrate::detail::gpu {

// Kernels that compile together. A launch names one by its index in `kernels`.
struct Source {
  std::string text;
  std::vector<const char*> kernels;
  Target target;  // As it was given, but with exactly the threads in these kernels' blocks.
};

}  // namespace serrate::detail::gpu
