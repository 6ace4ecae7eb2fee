#include "cuda/matmul/launch.hpp"

#include <optional>

#include "cuda/matmul/plan.hpp"
#include "cuda/matmul/tensor_map.hpp"
#include "gpu/matmul/launch.hpp"

namespace serrate::detail::cuda_engine {

void run_on_tensor_cores(gpu::Runtime& runtime, const MatmulLaunch& matmul, const Chip& chip) {
  const gpu::MatmulLayout layout(matmul);
  const MatmulPresets presets = matmul_presets(layout, chip);
  const MatmulPlan plan = plan_matmul(matmul, presets, runtime.multiprocessors());
  const MatmulPreset& preset = presets[plan.tiling.choice];
  std::string variant = "tensor core matmul " + layout.key();
  std::optional<gpu::EpilogueForm> form;
  if (matmul.epilogue.program != nullptr)
    variant += form.emplace(matmul, kStagedPack).key() + preset.name;
  const gpu::ModulePtr module =
      runtime.module_for(matmul.epilogue.program, variant, [&](const gpu::Target&) {
        return form ? matmul_source(matmul, *form, preset) : matmul_source(layout, chip);
      });
  const gpu::EpilogueKernel epilogue = {form ? &*form : nullptr, preset.tile.rows, kWarpOutputRows};
  gpu::run_tiles(runtime, *module, matmul, plan.tiling, epilogue,
                 [&](gpu::Arguments arguments, const gpu::Arguments& of_epilogue) {
                   HopperArguments hopper = {};
                   if (preset.uses_warpgroups) {
                     hopper = hopper_arguments(matmul, plan.tiling);
                     arguments.push_back(gpu::by_value(hopper));
                   }
                   runtime.launch(*module, gpu::kFirstGemm + (form ? 0 : plan.tiling.choice),
                                  plan.blocks, gpu::join(arguments, of_epilogue));
                 });
}

}  // namespace serrate::detail::cuda_engine
