#include "gpu/matmul/source.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/kernel_text.hpp"

namespace serrate::detail::gpu {
namespace {

struct Preset {
  const char* name = nullptr;
  int row_packs = 1;
  int column_packs = 1;
  int depth = 4;
  int resident = 1;
  double rate = 1;  // Measured on an H100, whose peak is 128.
  int across = 16;

  TileShape tile(const Target& target) const {
    return {4 * row_packs * target.threads / across, 4 * column_packs * across, depth, resident,
            rate};
  }
};

// Several blocks of 128 threads hide one another's barriers, and beat fewer of 256.
constexpr int kThreads = 128;

// Their tiles are then 128 by 128, 64 by 128 and 32 by 64.
constexpr Preset kLarge = {"matmul_large", 4, 2, 8, 2, 105};
constexpr Preset kMedium = {"matmul_medium", 2, 2, 16, 3, 96};
constexpr Preset kSmall = {"matmul_small", 1, 1, 16, 6, 66};

std::int64_t shared_bytes(const Preset& preset, const MatmulLayout& layout, const Target& target) {
  const TileShape tile = preset.tile(target);
  const auto pitch = [](int lines) { return lines + (lines >= 32 ? 4 : 0); };
  return i64{2} * tile.depth * (pitch(tile.rows) + pitch(tile.columns)) *
         size_of(compute_type(layout.dtype));
}

// The smallest comes last, and may not fit.
SmallVector<Preset, 4> presets_for(const MatmulLayout& layout, const Target& target) {
  SmallVector<Preset, 4> presets;
  const auto offer = [&](Preset preset) {
    // The grid of threads stays near to square.
    preset.across = 1 << (std::bit_width(static_cast<unsigned>(target.threads)) / 2);
    if (preset.name == kSmall.name) {
      if (size_of(layout.dtype) == 8) preset.resident /= 2;
      if (!target.hides_latency()) preset.depth = 4;
      while (preset.depth > 4 && shared_bytes(preset, layout, target) > target.shared_bytes) {
        preset.depth /= 2;
      }
    } else if (shared_bytes(preset, layout, target) > target.shared_bytes) {
      return;
    }
    presets.push_back(preset);
  };
  // Larger tiles need more registers than 64-bit sums leave, and only NVIDIA's GPUs are known to
  // have enough for the largest. On a CPU they would only lengthen the compilation.
  if (compute_type(layout.dtype) == DType::float32 && target.hides_latency()) {
    if (target.has_warps()) offer(kLarge);
    offer(kMedium);
  }
  offer(kSmall);
  return presets;
}

Target fitted_to(const MatmulLayout& layout, const Target& target) {
  Target fitted = target;
  // A CPU runs a block's threads in turn, the idle ones too.
  fitted.threads = std::min(target.threads, target.hides_latency() ? kThreads : kThreads / 2);
  while (fitted.threads > 1 &&
         shared_bytes(presets_for(layout, fitted).back(), layout, fitted) > fitted.shared_bytes) {
    fitted.threads /= 2;
  }
  return fitted;
}

Source source_of(const MatmulLayout& layout, const std::string& start, const char* merge_kernel,
                 std::span<const Preset> presets, const Target& fitted) {
  Source source = {
      message(start, "#define multiply_add(a, b, c) ",
              is_float(layout.dtype) ? "fma(a, b, c)\n" : "((a) * (b) + (c))\n", kPanelsText),
      {"cut_chunks", merge_kernel},
      fitted};
  for (const Preset& preset : presets) {
    source.text += message(
        "#define NAME ", preset.name, "\n", define("ACROSS", preset.across),
        define("ROW_PACKS", preset.row_packs), define("COLUMN_PACKS", preset.column_packs),
        define("DEPTH", preset.depth), define("RESIDENT", preset.resident), kTiledMatmulText);
    source.kernels.push_back(preset.name);
  }
  return source;
}

}  // namespace

Source matmul_source(const MatmulLayout& layout, const Target& target) {
  const Target fitted = fitted_to(layout, target);
  return source_of(layout, common_text(fitted) + tiles_text(layout, false), "merge_splits",
                   presets_for(layout, fitted), fitted);
}

Source matmul_source(const MatmulLayout& layout, const EpilogueForm& epilogue, int larger,
                     const Target& target) {
  const Target fitted = fitted_to(layout, target);
  const auto presets = presets_for(layout, fitted);
  const Preset& preset = presets[std::max<i64>(std::ssize(presets) - 1 - larger, 0)];
  return source_of(layout, epilogue.text(layout, fitted), epilogue.merge_kernel(), {&preset, 1},
                   fitted);
}

SmallVector<TileShape, 4> matmul_tiles(const MatmulLayout& layout, const Target& target) {
  SmallVector<TileShape, 4> tiles;
  const Target fitted = fitted_to(layout, target);
  for (const Preset& preset : presets_for(layout, fitted)) tiles.push_back(preset.tile(fitted));
  return tiles;
}

}  // namespace serrate::detail::gpu
