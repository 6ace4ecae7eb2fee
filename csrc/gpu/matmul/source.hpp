// The source of the portable matmul (see kernels/tiled_matmul.h).
#pragma once

#include <vector>

#include "gpu/codegen/source.hpp"
#include "gpu/matmul/tiling.hpp"

namespace serrate::detail::gpu {

// A kernel for each preset that the target has room for. They compile together, so that a new
// number of rows compiles nothing.
Source matmul_source(const MatmulLayout& layout, const Target& target = {});

// Those presets, for the target of that Source.
SmallVector<TileShape, 4> matmul_tiles(const MatmulLayout& layout, const Target& target);

}  // namespace serrate::detail::gpu
