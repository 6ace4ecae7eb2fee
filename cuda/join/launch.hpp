// Launches the join family (see kernels/join.cuh).
#pragma once

#include "gpu/runtime/runtime.hpp"
#include "program/join.hpp"

namespace serrate::detail::cuda_engine {

gpu::Source join_source(const gpu::Target& target = {});

void run_join(gpu::Runtime& runtime, const JoinLaunch& join);

}  // namespace serrate::detail::cuda_engine
