#include "cuda/matmul/plan.hpp"

#include <algorithm>

#include "cuda/matmul/tensor_map.hpp"

namespace serrate::detail::cuda_engine {
namespace {

// Among the presets of one kind, which are consecutive.
gpu::Tiling choose_among(const MatmulLaunch& matmul, const MatmulPresets& presets,
                         int multiprocessors, bool warpgroups) {
  SmallVector<gpu::TileShape, 4> tiles;
  for (const MatmulPreset& preset : presets) {
    if (preset.uses_warpgroups == warpgroups) tiles.push_back(preset.tile);
  }
  // A fold mostly waits for its shuffles, so ping-pong, where fewer warps fold at once, gains
  // nothing.
  if (matmul.epilogue.reducer) {
    for (gpu::TileShape& tile : tiles) tile.overlaps = false;
  }
  gpu::Tiling tiling =
      gpu::choose_tiling(matmul, tiles, multiprocessors, 16 / size_of(matmul.dtype));
  if (warpgroups) tiling.choice += static_cast<int>(presets.size() - tiles.size());
  return tiling;
}

// Deep tiles that differ in depth are best dealt out by the device, a block for each.
bool is_uneven(const MatmulLaunch& matmul, const gpu::Tiling& tiling) {
  constexpr gpu::i64 kDeep = 1024;
  return matmul.cut == Cut::depth && matmul.depth / tiling.jobs >= kDeep;
}

}  // namespace

MatmulPlan plan_matmul(const MatmulLaunch& matmul, const MatmulPresets& presets,
                       int multiprocessors) {
  if (presets.back().uses_warpgroups) {
    const gpu::Tiling tiling = choose_among(matmul, presets, multiprocessors, true);
    if (can_map(matmul, tiling.shape)) {
      const gpu::i64 blocks = is_uneven(matmul, tiling)
                                  ? tiling.tiles()
                                  : std::min<gpu::i64>(tiling.tiles(), multiprocessors);
      return {tiling, blocks};
    }
  }
  const gpu::Tiling tiling = choose_among(matmul, presets, multiprocessors, false);
  return {tiling, tiling.tiles()};
}

}  // namespace serrate::detail::cuda_engine
