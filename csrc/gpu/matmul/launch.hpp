// Launches the matmul family (see kernels/tiles.h).
#pragma once

#include <functional>

#include "gpu/matmul/tiling.hpp"
#include "gpu/runtime/runtime.hpp"

namespace serrate::detail::gpu {

// On the portable GEMM kernel.
void run(Runtime& runtime, const MatmulLaunch& matmul);

// Cuts the chunks before, and merges the splits after, with the first two kernels of `module`.
// `launch_tiles` is given the arguments (shape, chunks, a, b, out, partials).
void run_tiles(Runtime& runtime, const Module& module, const MatmulLaunch& matmul,
               const Tiling& tiling, const std::function<void(const Arguments&)>& launch_tiles);

}  // namespace serrate::detail::gpu
