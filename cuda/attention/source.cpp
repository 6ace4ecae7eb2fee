#include "cuda/attention/source.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "core/message.hpp"
#include "cuda/compiler.hpp"
#include "cuda/kernel_text.hpp"
#include "gpu/codegen/emitter.hpp"

namespace serrate::detail::cuda_engine {
namespace {

using gpu::AttentionPass;

constexpr int kMaxWidth = 256;       // One accumulator of this width takes half the registers.
constexpr int kMaxJointWidth = 256;  // Of the two accumulators of a tile of keys.
constexpr int kWarpRows = 16;

int padded(std::int64_t width, int multiple) {
  return static_cast<int>(gpu::divide_up(width, multiple) * multiple);
}

// As kernels/flash_attention.cuh lays it out.
int shared_bytes(const AttentionLaunch& attention, AttentionPass pass,
                 const AttentionPreset& preset) {
  const int key_bytes = 2 * padded(attention.key_width, 64);
  const int value_bytes = 2 * padded(attention.value_width, 64);
  const int own_bytes =
      pass == AttentionPass::forward ? std::max(key_bytes, value_bytes) : key_bytes + value_bytes;
  const int streamed_bytes =
      key_bytes + value_bytes +
      (pass == AttentionPass::key_gradients ? gpu::statistics_bytes(attention) : 0);
  return preset.warps * kWarpRows * own_bytes + 2 * preset.columns * streamed_bytes + 16;
}

// An estimate of what a thread needs to run without spills: its accumulators, and the rest.
int registers(const AttentionLaunch& attention, AttentionPass pass, const AttentionPreset& preset) {
  const int keys = padded(attention.key_width, 16);
  const int values = padded(attention.value_width, 16);
  int columns = values + preset.columns;
  if (pass == AttentionPass::query_gradient) columns = keys + 2 * preset.columns;
  if (pass == AttentionPass::key_gradients) {
    columns = (keys + values <= kMaxJointWidth ? keys + values : std::max(keys, values)) +
              2 * preset.columns;
  }
  const int fragments = preset.uses_wgmma ? 0
                                          : 24 + std::min(keys + values, 256) / 8 *
                                                     (pass == AttentionPass::forward ? 0 : 1);
  const Program* const program = attention.score.program;
  int score = program != nullptr ? 24 : 0;
  // The forward pass also holds each lookup's index until it is checked.
  if (program != nullptr && program->checks && pass == AttentionPass::forward)
    score += 3 * preset.columns / 2;
  return padded(columns / 2 + 32 + fragments + score, 8);
}

// Shrinks a preset until the chip has room for it.
AttentionPreset fitted(AttentionPreset preset, const AttentionLaunch& attention, AttentionPass pass,
                       const Chip& chip) {
  constexpr int kReservedBytes = 1024;  // For each block.
  constexpr int kSchedulers = 4;        // In a multiprocessor.
  constexpr int kLaneRegisters = 512;   // That a scheduler shares among its warps.
  constexpr int kMaxRegisters = 256;
  preset.uses_wgmma = chip.architecture == kHopper && preset.warps % 4 == 0;
  while (shared_bytes(attention, pass, preset) > chip.shared_bytes ||
         (registers(attention, pass, preset) > kMaxRegisters && preset.columns > 16)) {
    if (preset.warps > 4 && preset.columns <= 32) {
      preset.warps = 4;
    } else {
      preset.columns /= 2;
    }
  }
  preset.shared_bytes = shared_bytes(attention, pass, preset);
  const int by_memory =
      (chip.shared_bytes + kReservedBytes) / (preset.shared_bytes + kReservedBytes);
  const int warps =
      kSchedulers * (kLaneRegisters / std::min(registers(attention, pass, preset), kMaxRegisters));
  preset.resident = std::max(std::min(by_memory, warps / preset.warps), 1);
  return preset;
}

}  // namespace

bool suits_tensor_cores(const AttentionLaunch& attention, const Chip& chip) {
  return chip.architecture >= kAmpere && is_half(attention.dtype) && attention.alignment() == 16 &&
         std::max(attention.key_width, attention.value_width) <= kMaxWidth;
}

AttentionPresets attention_presets(const AttentionLaunch& attention, AttentionPass pass,
                                   const Chip& chip) {
  const bool is_narrow = std::max(attention.key_width, attention.value_width) <= 64;
  // The fastest on an H100. In a backward pass, larger tiles gain nothing on long segments.
  AttentionPresets presets = {.sizes = {.short_length = 32, .medium_length = 256}};
  if (pass == AttentionPass::forward) {
    presets.kernels = {{gpu::kHugeTiles, gpu::kLongTiles, is_narrow ? 4 : 8, is_narrow ? 128 : 64},
                       {gpu::kMediumTiles, gpu::kMediumTiles, 4, is_narrow ? 64 : 32}};
  } else {
    presets.kernels = {{gpu::kHugeTiles, gpu::kMediumTiles, 4, 64}};
  }
  presets.kernels.push_back({gpu::kShortTiles, gpu::kShortTiles, 1, 16});
  for (AttentionPreset& preset : presets.kernels) {
    preset = fitted(preset, attention, pass, chip);
    for (int list = preset.first_list; list <= preset.last_list; ++list) {
      presets.sizes.rows[list] = gpu::i64{preset.warps} * kWarpRows;
    }
  }
  return presets;
}

bool scales_first(const AttentionLaunch& attention) {
  return attention.score.score >= 0 || !(static_cast<float>(attention.scale) > 0);
}

gpu::Source attention_source(const AttentionLaunch& attention, const Chip& chip) {
  constexpr std::array kPasses = {"forward", "query_gradient", "key_gradients"};
  constexpr std::array<std::array<const char*, gpu::kTileLists>, 3> kNames = {
      {{"attend_long", "", "attend_medium", "attend_short"},
       {"query_gradient_long", "", "", "query_gradient_short"},
       {"key_gradients_long", "", "", "key_gradients_short"}}};
  gpu::Source source;
  std::set<int> widths = {padded(attention.key_width, 16), padded(attention.value_width, 16)};
  std::string kernels;
  for (int pass = attention.gradients ? 1 : 0; pass < (attention.gradients ? 3 : 1); ++pass) {
    const AttentionPresets presets =
        attention_presets(attention, static_cast<AttentionPass>(pass), chip);
    for (const AttentionPreset& preset : presets.kernels) {
      const char* const name = kNames[pass][preset.first_list];
      widths.insert(preset.columns);
      kernels +=
          message("ATTENTION_KERNEL(", name, ", ", kPasses[pass], ", ", preset.resident, ", ",
                  preset.first_list, ", ", preset.last_list, ", ", preset.shared_bytes, ", ",
                  preset.warps, ", ", preset.columns, ", ", preset.uses_wgmma ? 1 : 0, ")\n");
      source.kernels.push_back(name);
      source.blocks.push_back({preset.warps * gpu::kWarpThreads, preset.shared_bytes});
    }
  }
  // Other chips need the declarations too, but never instantiate them.
  source.text = message(gpu::attention_preamble(attention, {}, kFastMathText),
                        mma_text(attention.dtype), kWgmmaText);
  for (const int width : widths) source.text += wgmma_text(width);
  source.text +=
      message(gpu::define("SCALES_FIRST", scales_first(attention) ? 1 : 0),
              gpu::define("kMaxJointWidth", kMaxJointWidth), kTileGemmText, kWarpTileText,
              kFlashAttentionText,
              attention.gradients ? kAttentionBackwardText : kAttentionForwardText, kernels);
  return source;
}

}  // namespace serrate::detail::cuda_engine
