#include "cuda/matmul/launch.hpp"

#include <optional>

#include "cuda/matmul/plan.hpp"
#include "cuda/matmul/tensor_map.hpp"
#include "gpu/matmul/launch.hpp"

namespace serrate::detail::cuda_engine {
namespace {

// Whether kernels/register_epilogue.cuh can run the epilogue.
bool suits_registers(const MatmulLaunch& matmul, const MatmulPreset& preset,
                     const gpu::MatmulShape& shape) {
  const Epilogue& epilogue = matmul.epilogue;
  if (!preset.uses_warpgroups || shape.is_split_k != 0 || shape.packed_out == 0) return false;
  for (int i = 0; i < std::ssize(epilogue.inputs); ++i) {
    if (i != epilogue.product && epilogue.inputs[i].row_stride != 0) return false;
  }
  const auto& stores = epilogue.program->stores;
  return epilogue.reducer || (stores.size() == 1 && stores[0].storage == matmul.dtype &&
                              gpu::is_aligned(epilogue.outputs[0], 16));
}

}  // namespace

void run_on_tensor_cores(gpu::Runtime& runtime, MatmulLaunch matmul, const Chip& chip) {
  const gpu::MatmulLayout layout(matmul);
  const MatmulPresets presets = matmul_presets(layout, chip);
  const MatmulPlan plan = plan_matmul(matmul, presets, runtime.multiprocessors());
  const MatmulPreset& preset = presets[plan.tiling.choice];
  std::string variant = "tensor core matmul " + layout.key();
  std::optional<gpu::EpilogueForm> form;
  int part_rows = kWarpOutputRows;
  if (matmul.epilogue.program != nullptr) {
    const bool in_registers = suits_registers(matmul, preset, plan.tiling.shape);
    variant +=
        form.emplace(matmul, in_registers ? kRegisterPack : kStagedPack, in_registers).key() +
        preset.name;
    if (in_registers) part_rows = kWarpgroupOutputRows;
    if (in_registers && !matmul.epilogue.reducer) matmul.out = matmul.epilogue.outputs[0];
  }
  const gpu::ModulePtr module =
      runtime.module_for(matmul.epilogue.program, variant, [&](const gpu::Target&) {
        return form ? matmul_source(matmul, *form, preset) : matmul_source(layout, chip);
      });
  const gpu::EpilogueKernel epilogue = {form ? &*form : nullptr, preset.tile.rows, part_rows};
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
