// The source of the move kernels (see kernels/move.h and kernels/scatter.h).
#pragma once

#include "gpu/codegen/source.hpp"
#include "gpu/runtime/arguments.hpp"

namespace serrate::detail::gpu {

#include "gpu/move/kernels/move_arguments.h"

enum MoveKernel : std::uint8_t { kPack, kUnpack };
Source move_source(int unit_bytes, const Target& target = {});

enum ScatterKernel : std::uint8_t { kReviewIds, kScatter, kFillMasked };
Source scatter_source(int unit_bytes, const Target& target = {});

}  // namespace serrate::detail::gpu
