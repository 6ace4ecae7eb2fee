// Describes a matmul's tensors to TMA.
#pragma once

#include "gpu/matmul/tiling.hpp"

namespace serrate::detail::cuda_engine {

#include "cuda/kernels/tma_arguments.h"

// Whether kernels/warpgroup_matmul.cuh can read both operands.
bool can_map(const MatmulLaunch& matmul, const gpu::MatmulShape& shape);

// For a matmul that passed `can_map`. The device's context must be current.
HopperArguments hopper_arguments(const MatmulLaunch& matmul, const gpu::Tiling& tiling);

}  // namespace serrate::detail::cuda_engine
