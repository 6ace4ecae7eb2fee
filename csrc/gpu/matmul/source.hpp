// The source of the portable matmul (see kernels/tiled_matmul.h).
#pragma once

#include <vector>

#include "gpu/codegen/source.hpp"
#include "gpu/matmul/epilogue.hpp"

namespace serrate::detail::gpu {

// A kernel for each preset that the target has room for. They compile together, so that a new
// number of rows compiles nothing.
Source matmul_source(const MatmulLayout& layout, const Target& target = {});

// With an epilogue each kernel is longer, and serves one Program. So it has only the preset that is
// `larger` sizes above the smallest, or else the largest.
Source matmul_source(const MatmulLayout& layout, const EpilogueForm& epilogue, int larger,
                     const Target& target = {});

// The presets on a target, largest first.
SmallVector<TileShape, 4> matmul_tiles(const MatmulLayout& layout, const Target& target);

}  // namespace serrate::detail::gpu
