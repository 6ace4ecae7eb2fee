// The matmul kernels on tensor cores that a device gets, and their source.
#pragma once

#include "core/small_vector.hpp"
#include "cuda/tensor_cores.hpp"
#include "gpu/codegen/source.hpp"
#include "gpu/matmul/epilogue.hpp"

namespace serrate::detail::cuda_engine {

// As in kernels/staged_epilogue.cuh, register_epilogue.cuh and warpgroup_fold.cuh.
inline constexpr int kRegisterPack = 2;
inline constexpr int kStagedPack = 8;
inline constexpr int kWarpOutputRows = 16;
inline constexpr int kWarpgroupOutputRows = 64;

struct MatmulPreset {
  const char* name = nullptr;
  gpu::TileShape tile;
  int stages = 0;
  bool uses_warpgroups = false;  // `wgmma`, rather than `mma.sync`.
  int threads = 0;
  int shared_bytes = 0;
};

using MatmulPresets = SmallVector<MatmulPreset, 6>;

bool suits_tensor_cores(const MatmulLaunch& matmul, const Chip& chip);

// In the order of their kernels, from gpu::kFirstGemm on. float32 stands for TF32.
MatmulPresets matmul_presets(const gpu::MatmulLayout& layout, const Chip& chip);

gpu::Source matmul_source(const gpu::MatmulLayout& layout, const Chip& chip);
// With an epilogue, it has only one preset's kernel.
gpu::Source matmul_source(const MatmulLaunch& matmul, const gpu::EpilogueForm& epilogue,
                          const MatmulPreset& preset);

}  // namespace serrate::detail::cuda_engine
