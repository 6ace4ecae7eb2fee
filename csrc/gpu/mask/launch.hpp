// Launches the mask family (see kernels/mask.h).
#pragma once

#include "gpu/runtime/runtime.hpp"

namespace serrate::detail::gpu {

Source mask_source(const Target& target = {});
void run(Runtime& runtime, const MaskLaunch& mask);

}  // namespace serrate::detail::gpu
