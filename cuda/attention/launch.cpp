#include "cuda/attention/launch.hpp"

#include <algorithm>
#include <numeric>

#include "gpu/attention/launch.hpp"

namespace serrate::detail::cuda_engine {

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
        for (const AttentionPreset& preset : presets.kernels) {
          const gpu::i64 room = gpu::i64{preset.resident} * runtime.multiprocessors();
          const gpu::i64 work = std::accumulate(&bounds[preset.first_list],
                                                &bounds[preset.last_list] + 1, gpu::i64{0});
          const gpu::i64 blocks = std::min(work, room);
          if (blocks > 0) runtime.launch(*module, kernel, blocks, arguments);
          ++kernel;
        }
      });
}

}  // namespace serrate::detail::cuda_engine
