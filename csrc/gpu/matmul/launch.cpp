#include "gpu/matmul/launch.hpp"

#include <algorithm>
#include <vector>

#include "core/message.hpp"
#include "gpu/matmul/source.hpp"

namespace serrate::detail::gpu {
namespace {

constexpr int kPortablePack = 4;

// The arguments of an epilogue's kernels, and what they refer to.
class EpilogueArguments {
 public:
  EpilogueArguments(Runtime& runtime, const Module& module, const Epilogue& epilogue,
                    const EpilogueForm* form) {
    if (form == nullptr) return;
    for (const MatmulOperand& input : epilogue.inputs) {
      strides_.push_back(
          {input.batch_strides[0], input.batch_strides[1], input.row_stride, input.column_stride});
    }
    const auto bytes = std::as_bytes(std::span(strides_));
    if (form->layout_fits(module.target)) {
      list.push_back({.value = bytes});
    } else {
      stored_ = runtime.allocate(bytes.size());
      runtime.write({stored_.get()}, bytes.data(), bytes.size());
      list.push_back(reads(stored_));
    }
    for (int i = 0; i < std::ssize(epilogue.inputs); ++i) {
      list.push_back(reads(i == epilogue.product ? Memory{} : epilogue.inputs[i].memory));
    }
    for (const Memory output : epilogue.outputs) list.push_back(writes(output));
    for (const u64& scalar : epilogue.scalars) list.push_back(by_value(scalar));
  }

  Arguments list;

 private:
  std::vector<EpilogueStrides> strides_;
  BufferPtr stored_;
};

void fold_parts(Runtime& runtime, const Module& module, const MatmulLaunch& matmul,
                const Tiling& tiling, const EpilogueKernel& epilogue, const Arguments& buffers) {
  const bool has_groups = matmul.segments->length_bound() > i64{kFoldFan} * epilogue.part_rows;
  FoldShape shape = {.has_groups = has_groups ? 1 : 0,
                     .chunk_parts = epilogue.tile_rows / epilogue.part_rows,
                     .columns = matmul.columns,
                     .packs = divisor(divide_up(matmul.columns, kFoldPack)),
                     .part_rows = divisor(epilogue.part_rows),
                     .chunk = divisor(tiling.shape.chunk)};
  for (shape.is_first = shape.has_groups; shape.is_first >= 0; --shape.is_first) {
    shape.items = shape.is_first != 0 ? tiling.jobs : matmul.segments->count;
    runtime.launch(module, kMergeSplits,
                   divide_up(shape.items * shape.packs.value, module.target.threads),
                   join({by_value(shape)}, buffers));
  }
}

void run_with_epilogue(Runtime& runtime, const MatmulLaunch& matmul) {
  const MatmulLayout layout(matmul);
  const EpilogueForm form(matmul, kPortablePack);
  auto tiles = matmul_tiles(layout, runtime.target());
  const int larger = static_cast<int>(tiles.size()) - 1 -
                     choose_tiling(matmul, tiles, runtime.multiprocessors(), kPortablePack).choice;
  const ModulePtr module = runtime.module_for(
      matmul.epilogue.program, message("matmul ", layout.key(), form.key(), larger),
      [&](const Target& target) { return matmul_source(layout, form, larger, target); });
  tiles = matmul_tiles(layout, module->target);  // The blocks may have had to shrink.
  const TileShape& tile = tiles[std::max<i64>(std::ssize(tiles) - 1 - larger, 0)];
  const Tiling tiling = choose_tiling(matmul, {&tile, 1}, runtime.multiprocessors(), kPortablePack);
  run_tiles(runtime, *module, matmul, tiling, {&form, tile.rows, tile.rows},
            [&](const Arguments& arguments, const Arguments& of_epilogue) {
              runtime.launch(*module, kFirstGemm, tiling.tiles(), join(arguments, of_epilogue));
            });
}

}  // namespace

void run(Runtime& runtime, const MatmulLaunch& matmul) {
  if (matmul.epilogue.program != nullptr) return run_with_epilogue(runtime, matmul);
  const MatmulLayout layout(matmul);
  const ModulePtr module =
      runtime.module_for(nullptr, "matmul " + layout.key(),
                         [&](const Target& target) { return matmul_source(layout, target); });
  const Tiling tiling = choose_tiling(matmul, matmul_tiles(layout, module->target),
                                      runtime.multiprocessors(), kPortablePack);
  run_tiles(runtime, *module, matmul, tiling, {},
            [&](const Arguments& arguments, const Arguments&) {
              runtime.launch(*module, kFirstGemm + tiling.choice, tiling.tiles(), arguments);
            });
}

void run_tiles(Runtime& runtime, const Module& module, const MatmulLaunch& matmul,
               const Tiling& tiling, const EpilogueKernel& epilogue,
               const std::function<void(const Arguments&, const Arguments&)>& launch_tiles) {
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
  const bool reduces = matmul.epilogue.reducer.has_value();
  BufferPtr partials;
  if (reduces || shape.is_split_k != 0) {
    const i64 padded = divide_up(matmul.columns, kFoldPack) * kFoldPack;
    const i64 each = reduces ? epilogue.tile_rows / epilogue.part_rows * padded : matrix;
    partials = runtime.allocate(tiling.jobs * each * size_of(compute_type(matmul.dtype)));
  }
  const EpilogueArguments of_epilogue(runtime, module, matmul.epilogue, epilogue.form);
  launch_tiles({by_value(shape), reads(chunks), reads(matmul.a.memory), reads(matmul.b.memory),
                writes(matmul.out), writes(partials)},
               of_epilogue.list);
  if (reduces) {
    return fold_parts(runtime, module, matmul, tiling, epilogue,
                      join({reads(offsets), reads(chunks), writes(partials)}, of_epilogue.list));
  }
  if (!partials) return;

  const i64 packs =
      divide_up(matmul.columns, epilogue.form != nullptr ? epilogue.form->columns() : 1);
  const MergeShape merging = {matmul.count() * matrix,
                              offsets ? 0 : shape.splits.value,
                              divisor(matrix),
                              divisor(shape.chunk),
                              matmul.columns,
                              divisor(packs),
                              shape.inner};
  runtime.launch(module, kMergeSplits, divide_up(matmul.count() * matmul.rows * packs, threads),
                 join({by_value(merging), reads(offsets), reads(partials), writes(matmul.out)},
                      of_epilogue.list));
}

}  // namespace serrate::detail::gpu
