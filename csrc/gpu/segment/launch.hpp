// Launches the segment family (see kernels/teams.h, whole_segments.h, long_segments.h,
// dense_segments.h and scan.h).
#pragma once

#include "gpu/runtime/runtime.hpp"

namespace serrate::detail::gpu {

void run(Runtime& runtime, const SegmentLaunch& segment);

}  // namespace serrate::detail::gpu
