// Launches the matmul kernels on tensor cores.
#include "cuda/device_engine.hpp"
#include "cuda/loaded_module.hpp"
#include "cuda/matmul/plan.hpp"
#include "cuda/matmul/tensor_map.hpp"

namespace serrate::detail::cuda_engine {
namespace {

FunctionHandle product(const gpu::Module& module, std::size_t preset) {
  return static_cast<const Functions&>(module).handles[gpu::kFirstGemm + preset];
}

}  // namespace

void DeviceEngine::run(const MatmulLaunch& matmul) {
  if (!suits_tensor_cores(matmul, chip_)) {
    GpuEngine::run(matmul);
    return;
  }
  const ContextScope scope(context_);
  const gpu::MatmulLayout layout(matmul);
  const MatmulPresets presets = matmul_presets(layout, chip_);
  const gpu::ModulePtr module = matmul_modules_.get(nullptr, layout.key(), [&] {
    gpu::ModulePtr loaded = load(matmul_source(layout, chip_));
    for (std::size_t i = 0; i < presets.size(); ++i) {
      check(driver().function_set(product(*loaded, i), kMaxDynamicShared, presets[i].shared_bytes),
            "reserve shared memory");
    }
    return loaded;
  });

  const MatmulPlan plan = plan_matmul(matmul, presets, multiprocessors());
  const MatmulPreset& preset = presets[plan.tiling.choice];
  gpu::run_tiles(*this, *module, matmul, plan.tiling, [&](gpu::Arguments arguments) {
    HopperArguments hopper = {};
    if (preset.uses_warpgroups) {
      hopper = hopper_arguments(matmul, plan.tiling);
      arguments.push_back(gpu::by_value(hopper));
    }
    launch_function(static_cast<const Functions&>(*module).module,
                    product(*module, plan.tiling.choice), linear_grid(plan.blocks, preset.threads),
                    arguments, preset.shared_bytes);
  });
}

}  // namespace serrate::detail::cuda_engine
