// Launches the map family (see kernels/map.h).
#pragma once

#include "gpu/runtime/runtime.hpp"

namespace serrate::detail::gpu {

void run(Runtime& runtime, const MapLaunch& map);

}  // namespace serrate::detail::gpu
