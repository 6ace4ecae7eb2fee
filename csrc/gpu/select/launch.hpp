// Launches the select family (see kernels/lines.h).
#pragma once

#include "gpu/runtime/runtime.hpp"
#include "program/select.hpp"

namespace serrate::detail::gpu {

void run(Runtime& runtime, const SelectLaunch& select);
void run(Runtime& runtime, const OrderStatisticsLaunch& select);

}  // namespace serrate::detail::gpu
