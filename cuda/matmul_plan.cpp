#include "cuda/matmul_plan.hpp"

#include <algorithm>

namespace serrate::detail::cuda_engine {
namespace {

// Among the presets of one kind, which are consecutive.
gpu::Tiling choose_among(const MatmulLaunch& matmul, const MatmulPresets& presets, int units,
                         bool warpgroups) {
  SmallVector<gpu::TileShape, 4> tiles;
  for (const MatmulPreset& preset : presets) {
    if (preset.uses_warpgroups() == warpgroups) tiles.push_back(preset.tile);
  }
  gpu::Tiling tiling = gpu::choose_tiling(matmul, tiles, units, 16 / size_of(matmul.dtype));
  if (warpgroups) tiling.choice += static_cast<int>(presets.size() - tiles.size());
  return tiling;
}

// Tiles 2i and 2i + 1 must be neighbours in one job (see banded_tile).
Sharing sharing_for(const gpu::MatmulShape& shape) {
  if (shape.row_tiles.value % 2 == 0) return Sharing::b;
  const bool has_pairs = shape.row_tiles.value == 1 && shape.column_tiles.value % 2 == 0;
  return has_pairs ? Sharing::a : Sharing::nothing;
}

}  // namespace

MatmulPlan plan_matmul(const MatmulLaunch& matmul, const MatmulPresets& presets, int units) {
  if (presets.back().uses_warpgroups()) {
    const gpu::Tiling tiling = choose_among(matmul, presets, units, true);
    if (can_map(matmul, tiling.shape)) {
      const Sharing sharing = units % 2 == 0 ? sharing_for(tiling.shape) : Sharing::nothing;
      return {tiling, std::min<gpu::i64>(tiling.tiles(), units), sharing};
    }
  }
  const gpu::Tiling tiling = choose_among(matmul, presets, units, false);
  return {tiling, tiling.tiles()};
}

}  // namespace serrate::detail::cuda_engine
