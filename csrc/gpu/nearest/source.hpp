// The source of the nearest kernel (see kernels/nearest.h).
#pragma once

#include "gpu/codegen/source.hpp"
#include "gpu/runtime/arguments.hpp"

namespace serrate::detail::gpu {

#include "gpu/nearest/kernels/nearest_arguments.h"

Source nearest_source(DType dtype, bool is_dot, const Target& target = {});

}  // namespace serrate::detail::gpu
