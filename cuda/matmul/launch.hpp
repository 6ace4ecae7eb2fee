// Launches the GEMM kernels on tensor cores.
#pragma once

#include "cuda/matmul/source.hpp"
#include "gpu/runtime/runtime.hpp"

namespace serrate::detail::cuda_engine {

// For a matmul that suits them. The device's context must be current.
void run_on_tensor_cores(gpu::Runtime& runtime, MatmulLaunch matmul, const Chip& chip);

}  // namespace serrate::detail::cuda_engine
