// Launches the attention kernels on tensor cores.
#pragma once

#include "cuda/attention/source.hpp"
#include "gpu/runtime/runtime.hpp"

namespace serrate::detail::cuda_engine {

// For a launch that suits them.
void run_on_tensor_cores(gpu::Runtime& runtime, const AttentionLaunch& attention, const Chip& chip);

}  // namespace serrate::detail::cuda_engine
