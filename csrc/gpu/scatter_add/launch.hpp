// Launches the scatter-add family (see kernels/scatter_add.h).
#pragma once

#include "gpu/runtime/runtime.hpp"
#include "program/by_ids.hpp"

namespace serrate::detail::gpu {

void run(Runtime& runtime, const ScatterAddLaunch& add);

}  // namespace serrate::detail::gpu
