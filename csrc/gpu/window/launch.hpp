// Launches the window family (see kernels/window.h).
#pragma once

#include "gpu/runtime/runtime.hpp"
#include "program/window.hpp"

namespace serrate::detail::gpu {

// `fold` is add, maximum or minimum.
Source window_source(Op fold, DType dtype, const Target& target = {});
void run(Runtime& runtime, const WindowLaunch& launch);

}  // namespace serrate::detail::gpu
