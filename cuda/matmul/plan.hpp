// Chooses the kernel on tensor cores for a matmul, and its grid. It launches nothing.
#pragma once

#include "cuda/matmul/source.hpp"

namespace serrate::detail::cuda_engine {

struct MatmulPlan {
  gpu::Tiling tiling;  // Its choice is among all the presets.
  gpu::i64 blocks = 0;
};

MatmulPlan plan_matmul(const MatmulLaunch& matmul, const MatmulPresets& presets,
                       int multiprocessors);

}  // namespace serrate::detail::cuda_engine
