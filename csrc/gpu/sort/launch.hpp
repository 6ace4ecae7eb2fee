// Launches the sort family (see kernels/sort.h).
#pragma once

#include "gpu/runtime/runtime.hpp"

namespace serrate::detail::gpu {

void run(Runtime& runtime, const SortLaunch& sort);

}  // namespace serrate::detail::gpu
