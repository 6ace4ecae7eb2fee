#include "cuda/attention/launch.hpp"

#include <algorithm>
#include <numeric>

#include "gpu/attention/launch.hpp"

namespace serrate::detail::cuda_engine {
namespace {

// Up to this many times the blocks that fit the device, each tile gets a block, which saves
// clearing cursors.
constexpr gpu::i64 kFewWaves = 2;

// A kernel has a cursor for each of up to two rounds over its tiles.
constexpr gpu::i64 kCursorBytes = 2 * sizeof(gpu::i64);

BufferPtr zeroed_cursors(gpu::Runtime& runtime) {
  BufferPtr cursors = runtime.allocate(gpu::kTileLists * kCursorBytes);
  runtime.zero({cursors.get()}, cursors->bytes);
  return cursors;
}

}  // namespace

void run_on_tensor_cores(gpu::Runtime& runtime, const AttentionLaunch& attention,
                         const Chip& chip) {
  const std::string variant =
      gpu::attention_variant(attention) +
      (scales_first(attention) ? " on tensor cores, scaled first" : " on tensor cores");
  const gpu::ModulePtr module =
      runtime.module_for(attention.score.program, variant,
                         [&](const gpu::Target&) { return attention_source(attention, chip); });
  AttentionPresets presets = {};
  int kernel = 0;
  const auto sizes_of = [&](gpu::AttentionPass pass) {
    presets = attention_presets(attention, pass, chip);
    return presets.sizes;
  };
  gpu::run_attention_passes(
      runtime, attention, sizes_of,
      [&](gpu::AttentionPass, const gpu::WorkBounds& bounds, const gpu::Arguments& arguments) {
        BufferPtr cursors;
        for (const AttentionPreset& preset : presets.kernels) {
          const gpu::i64 room = gpu::i64{preset.resident} * runtime.multiprocessors();
          const gpu::i64 work = std::accumulate(&bounds[preset.first_list],
                                                &bounds[preset.last_list] + 1, gpu::i64{0});
          gpu::i64 blocks = std::min(work, room);
          Memory cursor;
          if (preset.first_list != gpu::kShortTiles && work <= kFewWaves * room) {
            blocks = work;
          } else if (preset.first_list != gpu::kShortTiles) {
            if (!cursors) cursors = zeroed_cursors(runtime);
            cursor = {cursors.get(), preset.first_list * kCursorBytes};
          }
          if (blocks > 0) {
            runtime.launch(*module, kernel, blocks, gpu::join(arguments, {gpu::writes(cursor)}));
          }
          ++kernel;
        }
      });
}

}  // namespace serrate::detail::cuda_engine
