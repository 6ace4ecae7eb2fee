// The source of the scatter-add kernels (see kernels/scatter_add.h).
#pragma once

#include "gpu/codegen/source.hpp"
#include "gpu/runtime/arguments.hpp"

namespace serrate::detail::gpu {

#include "gpu/scatter_add/kernels/scatter_add_arguments.h"

// Integers have only the first.
enum ScatterAddKernel : std::uint8_t { kAddValues, kFindExponents, kRoundSums };
Source scatter_add_source(DType dtype, DType id_dtype, const Target& target = {});

}  // namespace serrate::detail::gpu
