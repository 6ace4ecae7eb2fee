// Launches the move family (see kernels/move.h and kernels/scatter.h).
#pragma once

#include "gpu/runtime/runtime.hpp"

namespace serrate::detail::gpu {

void run(Runtime& runtime, const MoveLaunch& move);
void run(Runtime& runtime, const ScatterLaunch& scatter);

}  // namespace serrate::detail::gpu
