// Launches the matmul family (see kernels/tiles.h).
#pragma once

#include <functional>

#include "gpu/matmul/epilogue.hpp"
#include "gpu/runtime/runtime.hpp"

namespace serrate::detail::gpu {

// On the portable GEMM kernel.
void run(Runtime& runtime, const MatmulLaunch& matmul);

// What a module's GEMM kernel does about the launch's epilogue.
struct EpilogueKernel {
  const EpilogueForm* form = nullptr;
  int tile_rows = 0;
  int part_rows = 0;  // That share a partial result of a reduction.
};

// Cuts the chunks before, and merges what the tiles leave after, with the first two kernels of
// `module`. `launch_tiles` is given the arguments (shape, chunks, a, b, out, partials), and those
// of the epilogue.
void run_tiles(Runtime& runtime, const Module& module, const MatmulLaunch& matmul,
               const Tiling& tiling, const EpilogueKernel& epilogue,
               const std::function<void(const Arguments&, const Arguments&)>& launch_tiles);

}  // namespace serrate::detail::gpu
