#include "gpu/matmul/launch.hpp"

#include "gpu/matmul/source.hpp"

namespace serrate::detail::gpu {

void run(Runtime& runtime, const MatmulLaunch& matmul) {
  const MatmulLayout layout(matmul);
  const ModulePtr module =
      runtime.module_for(nullptr, "matmul " + layout.key(),
                         [&](const Target& target) { return matmul_source(layout, target); });
  const Tiling tiling =
      choose_tiling(matmul, matmul_tiles(layout, module->target), runtime.multiprocessors(), 4);
  run_tiles(runtime, *module, matmul, tiling, [&](const Arguments& arguments) {
    runtime.launch(*module, kFirstGemm + tiling.choice, tiling.tiles(), arguments);
  });
}

void run_tiles(Runtime& runtime, const Module& module, const MatmulLaunch& matmul,
               const Tiling& tiling, const std::function<void(const Arguments&)>& launch_tiles) {
  const MatmulShape& shape = tiling.shape;
  const int threads = module.target.threads;
  BufferPtr offsets;
  BufferPtr chunks;
  if (matmul.cut != Cut::nothing) {
    offsets = matmul.segments->offsets;
    chunks = runtime.allocate(tiling.jobs * sizeof(Chunk));
    const ChunkShape cutting = {matmul.segments->count, tiling.jobs, divisor(shape.chunk)};
    runtime.launch(module, kCutChunks, divide_up(tiling.jobs, threads),
                   {by_value(cutting), reads(offsets), writes(chunks)});
  }

  const i64 matrix = matmul.rows * matmul.columns;
  BufferPtr partials;
  if (shape.is_split_k != 0) {
    partials = runtime.allocate(tiling.jobs * matrix * size_of(compute_type(matmul.dtype)));
  }
  launch_tiles({by_value(shape), reads(chunks), reads(matmul.a.memory), reads(matmul.b.memory),
                writes(matmul.out), writes(partials)});
  if (!partials) return;

  const MergeShape merging = {matmul.count() * matrix, offsets ? 0 : shape.splits.value,
                              divisor(matrix), divisor(shape.chunk)};
  runtime.launch(module, kMergeSplits, divide_up(merging.elements, threads),
                 {by_value(merging), reads(offsets), reads(partials), writes(matmul.out)});
}

}  // namespace serrate::detail::gpu
