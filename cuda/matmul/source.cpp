#include "cuda/matmul/source.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "cuda/compiler.hpp"
#include "cuda/kernel_text.hpp"
#include "cuda/matmul/tensor_map.hpp"
#include "gpu/codegen/emitter.hpp"

namespace serrate::detail::cuda_engine {
namespace {

// The elements after each run of a panel (see kernels/warp_matmul.cuh).
int padding(DType dtype, bool k_major) {
  const int size = size_of(dtype);
  return size == 2 || (size == 4 && !k_major) ? 8 : 4;
}

// A chip with less shared memory keeps fewer stages, and then fewer blocks at once.
MatmulPreset on_warps(const char* name, gpu::TileShape tile, const gpu::MatmulLayout& layout,
                      const Chip& chip) {
  const auto elements = [&](int lines, bool k_major) {
    return lines * tile.depth + (k_major ? lines : tile.depth) * padding(layout.dtype, k_major);
  };
  const int stage = size_of(layout.dtype) * (elements(tile.rows, layout.a_k_major) +
                                             elements(tile.columns, layout.b_k_major));
  tile.resident = std::min(tile.resident, chip.shared_bytes / (2 * stage));
  const int stages = std::min(chip.shared_bytes / tile.resident / stage, 4);
  return {name, tile, stages, false, gpu::Target().threads, stages * stage};
}

// As many stages as fit beside 64 rows of results for each consumer, which gain more than a further
// stage would. Threads go by warpgroups: a consumer for each box of rows, and the producer.
MatmulPreset on_warpgroups(const char* name, int rows, int columns, double rate, const Chip& chip,
                           bool ping_pong = false) {
  constexpr int kRunBytes = 2 * kBoxSide;
  constexpr int kBookkeeping = 1024;
  const int stage = (rows + columns) * kRunBytes;
  const int rest = rows * columns * 2 + kBookkeeping;
  const int stages = (chip.shared_bytes - rest) / stage;
  return {.name = name,
          .tile = {rows, columns, kBoxSide, 1, rate, ping_pong},
          .stages = stages,
          .uses_warpgroups = true,
          .threads = (rows / kBoxSide + 1) * 4 * gpu::kWarpThreads,
          .shared_bytes = stages * stage + rest};
}

std::string warpgroup_text(const MatmulPresets& presets) {
  std::string text = message(kWgmmaText, kTmaArgumentsText, kTmaText);
  for (int columns = kBoxSide; columns <= 4 * kBoxSide; columns += kBoxSide) {
    const auto needs = [columns](const MatmulPreset& preset) {
      return preset.uses_warpgroups && preset.tile.columns == columns;
    };
    if (std::ranges::any_of(presets, needs)) text += wgmma_text(columns);
  }
  return message(text, kWarpgroupFoldText, kWarpgroupMatmulText);
}

std::string kernel_line(const MatmulPreset& preset) {
  const gpu::TileShape& tile = preset.tile;
  if (preset.uses_warpgroups) {
    return message("WARPGROUP_MATMUL(", preset.name, ", ", preset.threads, ", ", tile.rows, ", ",
                   tile.columns, ", ", preset.stages, ", ", tile.overlaps ? "true" : "false", ", ",
                   preset.shared_bytes, ")\n");
  }
  return message("WARP_MATMUL(", preset.name, ", ", tile.resident, ", ", tile.rows, ", ",
                 tile.columns, ", ", tile.depth, ", ", preset.stages, ", ", preset.shared_bytes,
                 ")\n");
}

gpu::Source source_of(const gpu::MatmulLayout& layout, const std::string& start,
                      const gpu::EpilogueForm* epilogue, const MatmulPresets& presets) {
  const bool is_staged = epilogue != nullptr && epilogue->columns() == kStagedPack;
  gpu::Source source = {
      message(start, mma_text(layout.dtype),
              gpu::define("kKMajorPadding", padding(layout.dtype, true)),
              gpu::define("kMnMajorPadding", padding(layout.dtype, false)), kTensorTilesText,
              gpu::define("IS_STAGED", is_staged ? 1 : 0),
              is_staged             ? kStagedEpilogueText
              : epilogue != nullptr ? kRegisterEpilogueText
                                    : "",
              kWarpMatmulText),
      {"cut_chunks", epilogue != nullptr ? epilogue->merge_kernel() : "merge_splits"},
      {},
      {{gpu::Target().threads}, {gpu::Target().threads}}};
  if (presets.back().uses_warpgroups) source.text += warpgroup_text(presets);
  for (const MatmulPreset& preset : presets) {
    source.text += kernel_line(preset);
    source.kernels.push_back(preset.name);
    source.blocks.push_back({preset.threads, preset.shared_bytes});
  }
  return source;
}

}  // namespace

bool suits_tensor_cores(const MatmulLaunch& matmul, const Chip& chip) {
  return chip.architecture >= kAmpere && is_float(matmul.dtype) &&
         (matmul.dtype != DType::float32 || matmul.tf32);
}

// Rates are for an H100, whose peak is 2,048 in half types, 1,024 in TF32 and 128 in float64.
MatmulPresets matmul_presets(const gpu::MatmulLayout& layout, const Chip& chip) {
  const auto both = [&](const gpu::TileShape& large, const gpu::TileShape& small) {
    return MatmulPresets{on_warps("warp_matmul_large", large, layout, chip),
                         on_warps("warp_matmul_small", small, layout, chip)};
  };
  if (layout.dtype == DType::float64) return both({64, 128, 16, 2, 105}, {64, 64, 16, 2, 97});
  if (layout.dtype == DType::float32) return both({128, 128, 32, 2, 330}, {64, 64, 32, 3, 190});
  MatmulPresets presets = both({128, 128, 64, 2, 640}, {64, 64, 64, 3, 400});
  if (chip.architecture == kHopper) {
    presets.push_back(on_warpgroups("warpgroup_matmul_large", 128, 256, 1900, chip));
    presets.push_back(
        on_warpgroups("warpgroup_matmul_medium", 128, 128, 1800, chip, /*ping_pong=*/true));
    presets.push_back(on_warpgroups("warpgroup_matmul_small", 64, 64, 900, chip));
  }
  return presets;
}

gpu::Source matmul_source(const gpu::MatmulLayout& layout, const Chip& chip) {
  return source_of(layout, gpu::common_text({}) + gpu::tiles_text(layout, false), nullptr,
                   matmul_presets(layout, chip));
}

gpu::Source matmul_source(const MatmulLaunch& matmul, const gpu::EpilogueForm& epilogue,
                          const MatmulPreset& preset) {
  const gpu::MatmulLayout layout(matmul);
  const bool stores_halves =
      is_half(matmul.dtype) &&
      std::ranges::all_of(matmul.epilogue.program->stores, is_half, &Store::storage);
  return source_of(layout, epilogue.text(layout, {}, stores_halves ? kHalfEpilogueMathText : ""),
                   &epilogue, {preset});
}

}  // namespace serrate::detail::cuda_engine
