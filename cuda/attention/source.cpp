#include "cuda/attention/source.hpp"

#include <algorithm>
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

// A score's error is far below that of rounding it to a half type, so these need not be exact.
constexpr std::string_view kFastMath = R"(
INLINE f32 fast_tanh(f32 x) { asm("tanh.approx.f32 %0, %0;" : "+f"(x)); return x; }
INLINE f32 fast_reciprocal(f32 x) { asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
#define op_tanh_f32(a) fast_tanh(a)
#define op_divide_f32(a, b) ((a) * fast_reciprocal(b))
#define op_divide_cotangent_f32(a, b) op_multiply_by_reciprocal(a, fast_reciprocal(b))
INLINE f32 op_multiply_by_reciprocal(f32 a, f32 b) { return a == 0 ? a : a * b; }
)";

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
      key_bytes + value_bytes + (pass == AttentionPass::key_gradients ? 8 : 0);
  return preset.warps * kWarpRows * own_bytes + 2 * preset.columns * streamed_bytes + 16;
}

// An estimate of what a thread needs to run without spills.
int registers(const AttentionLaunch& attention, AttentionPass pass, const AttentionPreset& preset) {
  const int keys = padded(attention.key_width, 16);
  const int values = padded(attention.value_width, 16);
  const int rest = 56 + (attention.score.program != nullptr ? 24 : 0) + (preset.uses_wgmma ? 0 : 8);
  if (pass == AttentionPass::forward)
    return rest + (values + preset.columns) / 2 + (preset.holds_own ? keys / 4 : 0) - 24;
  const int sums = pass == AttentionPass::query_gradient ? keys
                   : keys + values <= kMaxJointWidth     ? keys + values
                                                         : std::max(keys, values);
  return rest + sums / 2 + preset.columns + (preset.holds_own ? (keys + values) / 4 : 0) - 24;
}

// Shrinks a preset until the chip has room for it.
AttentionPreset fitted(AttentionPreset preset, const AttentionLaunch& attention, AttentionPass pass,
                       const Chip& chip) {
  constexpr int kReservedBytes = 1024;  // For each block.
  constexpr int kRegisters = 65536;     // In a multiprocessor.
  constexpr int kMaxRegisters = 255;
  preset.uses_wgmma = chip.architecture == kHopper && preset.warps % 4 == 0;
  while (shared_bytes(attention, pass, preset) > chip.shared_bytes ||
         registers(attention, pass, preset) > kMaxRegisters) {
    if (preset.warps > 4 && preset.columns <= 32) {
      preset.warps = 4;
    } else {
      preset.columns /= 2;
    }
  }
  preset.shared_bytes = shared_bytes(attention, pass, preset);
  const int by_memory =
      (chip.shared_bytes + kReservedBytes) / (preset.shared_bytes + kReservedBytes);
  const int by_registers = kRegisters / (padded(registers(attention, pass, preset), 8) *
                                         preset.warps * gpu::kWarpThreads);
  preset.resident =
      std::clamp(std::min(by_memory, preset.resident > 0 ? preset.resident : by_registers), 1,
                 chip.architecture == kHopper ? 32 : 16);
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
  const bool is_forward = pass == AttentionPass::forward;
  AttentionPresets presets = {
      {32, 256},
      {{{gpu::kHugeTiles, gpu::kLongTiles, 8, is_forward && is_narrow ? 128 : 64, 0},
        {gpu::kMediumTiles, gpu::kMediumTiles, 4, is_narrow ? 64 : 32, 0},
        {gpu::kShortTiles, gpu::kShortTiles, 1, 16, 0}}}};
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
  constexpr std::array<std::array<const char*, 3>, 3> kNames = {
      {{"attend_long", "attend_medium", "attend_short"},
       {"query_gradient_long", "query_gradient_medium", "query_gradient_short"},
       {"key_gradients_long", "key_gradients_medium", "key_gradients_short"}}};
  gpu::Source source;
  std::set<int> widths = {padded(attention.key_width, 16), padded(attention.value_width, 16)};
  std::string kernels;
  for (int pass = attention.gradients ? 1 : 0; pass < (attention.gradients ? 3 : 1); ++pass) {
    const AttentionPresets presets =
        attention_presets(attention, static_cast<AttentionPass>(pass), chip);
    for (std::size_t i = 0; i < presets.kernels.size(); ++i) {
      const AttentionPreset& preset = presets.kernels[i];
      widths.insert(preset.columns);
      kernels += message("ATTENTION_KERNEL(", kNames[pass][i], ", ", kPasses[pass], ", ",
                         preset.resident, ", ", preset.first_list, ", ", preset.last_list, ", ",
                         preset.shared_bytes, ", ", preset.warps, ", ", preset.columns, ", ",
                         preset.uses_wgmma ? 1 : 0, ", ", preset.holds_own ? 1 : 0, ")\n");
      source.kernels.push_back(kNames[pass][i]);
      source.blocks.push_back({preset.warps * gpu::kWarpThreads, preset.shared_bytes});
    }
  }
  // Other chips need the declarations too, but never instantiate them.
  source.text = message(gpu::attention_preamble(attention, {}, kFastMath),
                        mma_text(attention.dtype), kWgmmaText);
  for (const int width : widths) source.text += wgmma_text(width);
  source.text += message(gpu::define("SCALES_FIRST", scales_first(attention) ? 1 : 0),
                         gpu::define("kMaxJointWidth", kMaxJointWidth), kTileGemmText,
                         kFlashAttentionText, kernels);
  return source;
}

}  // namespace serrate::detail::cuda_engine
