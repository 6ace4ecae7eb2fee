// Launches the group family (see kernels/leaders.h).
#pragma once

#include "gpu/runtime/runtime.hpp"
#include "program/by_ids.hpp"

namespace serrate::detail::gpu {

Source leaders_source(const Target& target = {});
void run(Runtime& runtime, const LeaderLaunch& launch);

}  // namespace serrate::detail::gpu
