// Launches the map family (see kernels/map.h).
#include <algorithm>
#include <array>

#include "gpu/engine.hpp"

namespace serrate::detail::gpu {
namespace {

// Inputs come first, as they do in the kernel.
struct Operand {
  const MapOperand* layout = nullptr;
  int element_size = 0;
  Access access = Access::read;
};

using Operands = SmallVector<Operand, 8>;

// The kernel's MapLayout, with room for any number of operands.
struct Layout {
  MapShape shape;
  std::array<std::array<i64, kMapAxes>, kMaxOperands> strides = {};
};

Operands operands_of(const MapLaunch& map) {
  Operands operands;
  for (std::size_t i = 0; i < map.inputs.size(); ++i) {
    operands.push_back({&map.inputs[i], size_of(map.program.inputs[i]), Access::read});
  }
  for (std::size_t i = 0; i < map.outputs.size(); ++i) {
    operands.push_back({&map.outputs[i], size_of(map.program.stores[i].storage), Access::write});
  }
  return operands;
}

// Whether every pack of `columns` elements is one aligned vector, or one element repeated.
bool has_packs(const Operand& operand, int columns) {
  const auto& strides = operand.layout->strides;
  if (strides.back() == 0) return operand.access == Access::read;
  const auto keeps_alignment = [columns](i64 stride) { return stride % columns == 0; };
  return strides.back() == 1 &&
         is_aligned(operand.layout->memory, columns * operand.element_size) &&
         std::all_of(strides.begin(), strides.end() - 1, keeps_alignment);
}

// The innermost axes, as many as a kernel takes.
MapShape shape_of(const MapLaunch& map, const Operands& operands, int columns) {
  MapShape shape = {.elements = 1, .rank = std::min<i64>(std::ssize(map.shape), kMapAxes)};
  for (int axis = 0; axis < shape.rank; ++axis) {
    const i64 size = map.shape.rbegin()[axis];
    shape.elements *= size;
    if (axis + 1 < shape.rank) shape.sizes[axis] = divisor(size);
  }
  const auto packs = [columns](const Operand& operand) { return has_packs(operand, columns); };
  if ((shape.rank == 1 || map.shape.back() % columns == 0) &&
      std::ranges::all_of(operands, packs)) {
    shape.packs = shape.elements / columns;
  }
  return shape;
}

// Where an operand starts for the `slice`th index of the axes that the kernel leaves to the host.
Memory start_of(const Operand& operand, std::span<const i64> outer_shape, i64 slice) {
  Memory memory = operand.layout->memory;
  for (std::size_t axis = 0; axis < outer_shape.size(); ++axis) {
    memory.offset +=
        slice % outer_shape[axis] * operand.layout->strides[axis] * operand.element_size;
    slice /= outer_shape[axis];
  }
  return memory;
}

}  // namespace

void GpuEngine::run(const MapLaunch& map) {
  const ModulePtr module = module_for(
      &map.program, "map", [&](const Target& target) { return map_source(map.program, target); });
  const Operands operands = operands_of(map);
  const int columns = vector_elements(map.program);
  Layout layout = {shape_of(map, operands, columns)};
  const MapShape& shape = layout.shape;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const auto& all = operands[i].layout->strides;
    std::reverse_copy(all.end() - shape.rank, all.end(), layout.strides[i].begin());
  }
  const std::size_t layout_bytes = sizeof(shape) + operands.size() * sizeof(layout.strides[0]);
  Argument layout_argument = {.value = by_value(layout).value.first(layout_bytes)};
  BufferPtr stored_layout;
  if (!layout_fits(map.program, module->target)) {
    stored_layout = allocate(layout_bytes);
    write({stored_layout.get()}, &layout, layout_bytes);
    layout_argument = reads(stored_layout);
  }

  const i64 threads = shape.elements - shape.packs * (columns - 1);
  const auto outer_shape = map.shape.first(map.shape.size() - shape.rank);
  i64 slices = 1;
  for (const i64 size : outer_shape) slices *= size;
  for (i64 slice = 0; slice < slices; ++slice) {
    Arguments arguments = {layout_argument};
    for (const Operand& operand : operands) {
      arguments.push_back(
          {.memory = start_of(operand, outer_shape, slice), .access = operand.access});
    }
    if (map.program.checks) arguments.push_back(fault_record());
    for (const u64& scalar : map.scalars) arguments.push_back(by_value(scalar));
    launch(*module, 0, divide_up(threads, module->target.threads), arguments);
  }
  if (map.program.checks) may_have_fault_ = true;
}

}  // namespace serrate::detail::gpu
