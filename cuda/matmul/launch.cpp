#include "cuda/matmul/launch.hpp"

#include "cuda/matmul/plan.hpp"
#include "cuda/matmul/tensor_map.hpp"
#include "gpu/matmul/launch.hpp"

namespace serrate::detail::cuda_engine {

void run_on_tensor_cores(gpu::Runtime& runtime, const MatmulLaunch& matmul, const Chip& chip) {
  const gpu::MatmulLayout layout(matmul);
  const MatmulPresets presets = matmul_presets(layout, chip);
  const gpu::ModulePtr module =
      runtime.module_for(nullptr, "tensor core matmul " + layout.key(),
                         [&](const gpu::Target&) { return matmul_source(layout, chip); });
  const MatmulPlan plan = plan_matmul(matmul, presets, runtime.multiprocessors());
  gpu::run_tiles(runtime, *module, matmul, plan.tiling, [&](gpu::Arguments arguments) {
    HopperArguments hopper = {};
    if (presets[plan.tiling.choice].uses_warpgroups) {
      hopper = hopper_arguments(matmul, plan.tiling);
      arguments.push_back(gpu::by_value(hopper));
    }
    runtime.launch(*module, gpu::kFirstGemm + plan.tiling.choice, plan.blocks, arguments);
  });
}

}  // namespace serrate::detail::cuda_engine
