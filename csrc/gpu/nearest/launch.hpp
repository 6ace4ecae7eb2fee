// Launches the nearest family (see kernels/nearest.h).
#pragma once

#include "gpu/runtime/runtime.hpp"
#include "program/nearest.hpp"

namespace serrate::detail::gpu {

void run(Runtime& runtime, const NearestLaunch& nearest);

}  // namespace serrate::detail::gpu
