#include "gpu/map/launch.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include "gpu/codegen/emitter.hpp"
#include "gpu/map/source.hpp"

namespace serrate::detail::gpu {
namespace {

static_assert(kMaxOperands <= 32, "a kernel keeps MapShape::vectors in 32 bits");

// Inputs come first, as they do in the kernel.
struct StridedBuffer {
  const MapOperand* layout = nullptr;
  int element_size = 0;
  Access access = Access::read;

  i64 stride(int axis) const { return layout->strides[axis]; }
};

using StridedBuffers = SmallVector<StridedBuffer, 8>;

// The launch's axes in the order that threads walk them, innermost first. A kernel takes the first
// kMapAxes, and the host loops over the rest.
struct Walk {
  SmallVector<int, 8> axes;
  bool has_transposed = false;  // Whether an input's elements lie closest along the second.
};

// The kernel's MapLayout, with room for any number of operands.
struct MapLayout {
  MapShape shape;
  std::array<MapStrides, kMaxOperands> strides = {};
};

StridedBuffers operands_of(const MapLaunch& map) {
  StridedBuffers operands;
  for (std::size_t i = 0; i < map.inputs.size(); ++i) {
    operands.push_back({&map.inputs[i], size_of(map.program.inputs[i]), Access::read});
  }
  for (std::size_t i = 0; i < map.outputs.size(); ++i) {
    operands.push_back({&map.outputs[i], size_of(map.program.stores[i].storage), Access::write});
  }
  return operands;
}

Walk walk_of(const MapLaunch& map, const StridedBuffers& operands) {
  Walk walk;
  for (int axis = static_cast<int>(map.shape.size()) - 1; axis >= 0; --axis) {
    walk.axes.push_back(axis);
  }
  const auto closest_axis = [&walk](const StridedBuffer& operand) {
    return std::ranges::min_element(walk.axes, {}, [&operand](int axis) {
      return operand.stride(axis) == 0 ? INT64_MAX : std::abs(operand.stride(axis));
    });
  };
  int* const written = closest_axis(operands.back());
  std::rotate(walk.axes.begin(), written, written + 1);
  for (const StridedBuffer& operand : operands) {
    int* const closest = closest_axis(operand);
    if (closest == walk.axes.begin() || operand.stride(walk.axes[0]) == 0) continue;
    std::rotate(walk.axes.begin() + 1, closest, closest + 1);
    walk.has_transposed = true;
    break;
  }
  return walk;
}

// Whether every pack of `columns` elements is one aligned vector.
bool has_vectors(const StridedBuffer& operand, const Walk& walk, int columns) {
  const auto keeps_alignment = [&](int axis) { return operand.stride(axis) % columns == 0; };
  return operand.stride(walk.axes[0]) == 1 &&
         is_aligned(operand.layout->memory, columns * operand.element_size) &&
         std::all_of(walk.axes.begin() + 1, walk.axes.end(), keeps_alignment);
}

// A bit for each operand that has vectors, or 0 unless every output does.
u64 vectors_of(const StridedBuffers& operands, const Walk& walk, int columns) {
  u64 vectors = 0;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (has_vectors(operands[i], walk, columns)) {
      vectors |= u64{1} << i;
    } else if (operands[i].access == Access::write) {
      return 0;
    }
  }
  return vectors;
}

// 4 x 64 vectors, or 32 x 32 single elements: the fastest shapes on an H100.
Patches patches_for(i64 line, i64 lines, bool adjacent) {
  const i64 width_shift = adjacent ? 2 : 5;
  const i64 width = i64{1} << width_shift;
  if (line <= width) return {};
  const i64 height_shift = std::min<i64>(adjacent ? 6 : 5, std::bit_width<u64>(lines) - 1);
  return {line, width_shift, height_shift, divisor(divide_up(line, width))};
}

MapLayout layout_of(const MapLaunch& map, const StridedBuffers& operands, const Walk& walk) {
  const int columns = vector_elements(map.program);
  const int rank = std::min<int>(static_cast<int>(map.shape.size()), kMapAxes);
  std::array<i64, kMapAxes> sizes = {};
  for (int i = 0; i < rank; ++i) sizes[i] = map.shape[walk.axes[i]];

  MapLayout layout = {{.threads = 1, .rank = rank, .vectors = vectors_of(operands, walk, columns)}};
  MapShape& shape = layout.shape;
  const bool adjacent = shape.vectors != 0;
  shape.pack_axis = adjacent ? 0 : std::ranges::max_element(sizes) - sizes.begin();
  const i64 size = sizes[shape.pack_axis];
  const i64 packs = sizes[shape.pack_axis] = divide_up(size, columns);
  shape.longer = adjacent ? size / columns : size % packs;
  shape.fewer = adjacent ? size % columns : size / packs;
  shape.more = adjacent ? columns : shape.fewer + 1;

  for (int i = 0; i < rank; ++i) {
    shape.threads *= sizes[i];
    if (i + 1 < rank) shape.sizes[i] = divisor(sizes[i]);
  }
  if (walk.has_transposed) {
    shape.patches = patches_for(sizes[0], shape.threads / sizes[0], adjacent);
  }
  for (std::size_t i = 0; i < operands.size(); ++i) {
    MapStrides& strides = layout.strides[i];
    for (int j = 0; j < rank; ++j) strides.along[j] = operands[i].stride(walk.axes[j]);
    strides.in_pack = strides.along[shape.pack_axis] * (adjacent ? 1 : packs);
    if (adjacent) strides.along[0] *= columns;
  }
  return layout;
}

// With those that patches leave idle.
i64 threads_to_launch(const MapShape& shape) {
  const Patches& patches = shape.patches;
  if (patches.line == 0) return shape.threads;
  const i64 patch_rows = divide_up(shape.threads / patches.line, i64{1} << patches.height_shift);
  return (patch_rows * patches.across.value) << (patches.width_shift + patches.height_shift);
}

// Where an operand starts for the `slice`th index of the axes that the kernel leaves to the host.
Memory start_of(const StridedBuffer& operand, const MapLaunch& map, std::span<const int> outer_axes,
                i64 slice) {
  Memory memory = operand.layout->memory;
  for (const int axis : outer_axes) {
    memory.offset += slice % map.shape[axis] * operand.stride(axis) * operand.element_size;
    slice /= map.shape[axis];
  }
  return memory;
}

}  // namespace

void run(Runtime& runtime, const MapLaunch& map) {
  const ModulePtr module = runtime.module_for(
      &map.program, "map", [&](const Target& target) { return map_source(map.program, target); });
  const StridedBuffers operands = operands_of(map);
  const Walk walk = walk_of(map, operands);
  const MapLayout layout = layout_of(map, operands, walk);
  const MapShape& shape = layout.shape;
  const std::size_t layout_bytes = sizeof(shape) + operands.size() * sizeof(MapStrides);
  Argument layout_argument = {.value = by_value(layout).value.first(layout_bytes)};
  BufferPtr stored_layout;
  if (!layout_fits(map.program, module->target)) {
    stored_layout = runtime.allocate(layout_bytes);
    runtime.write({stored_layout.get()}, &layout, layout_bytes);
    layout_argument = reads(stored_layout);
  }

  const i64 blocks = divide_up(threads_to_launch(shape), module->target.threads);
  const auto outer_axes = std::span(walk.axes).subspan(shape.rank);
  i64 slices = 1;
  for (const int axis : outer_axes) slices *= map.shape[axis];
  for (i64 slice = 0; slice < slices; ++slice) {
    Arguments arguments = {layout_argument};
    for (const StridedBuffer& operand : operands) {
      arguments.push_back(
          {.memory = start_of(operand, map, outer_axes, slice), .access = operand.access});
    }
    if (map.program.checks) arguments.push_back(runtime.faults().argument());
    for (const u64& scalar : map.scalars) arguments.push_back(by_value(scalar));
    runtime.launch(*module, 0, blocks, arguments);
  }
}

}  // namespace serrate::detail::gpu
