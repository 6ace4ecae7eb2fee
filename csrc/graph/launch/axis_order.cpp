// Reads the order of axes from the operands' strides, and checks that the step may follow it.
#include "graph/launch/axis_order.hpp"

#include <algorithm>
#include <cstdlib>

namespace serrate::detail {
namespace {

// As the domain numbers them, or none if the operand is broadcast along one of the domain's.
AxisOrder long_axes_in_domain(const Value& operand, const Value& domain) {
  if (element_count(operand) != element_count(domain)) return {};
  AxisOrder order = long_axes_in_memory(operand);
  if (order.empty() || operand.strides[order.back()] == 0) return {};
  for (int& axis : order) axis += domain.rank() - operand.rank();
  return order;
}

// Whether an instruction would notice the segments or the rows being numbered in another order.
bool forbids_reordering(const Instruction& instruction, bool keeps_rows) {
  if (instruction.kind == Kind::segment) return true;
  if (keeps_rows) return false;
  if (instruction.kind == Kind::position || instruction.kind == Kind::scan) return true;
  // A float product overflows only where a loop in row-major order would.
  return instruction.kind == Kind::reduce &&
         (instruction.reducer == Reducer::argmax || instruction.reducer == Reducer::argmin ||
          instruction.reducer == Reducer::prod);
}

bool keeps_order_of(AxisSet axes, const AxisOrder& order) {
  int previous = -1;
  for (const int axis : order) {
    if (!has(axes, axis)) continue;
    if (axis < previous) return false;
    previous = axis;
  }
  return true;
}

}  // namespace

AxisOrder long_axes_in_memory(const Value& value) {
  AxisOrder axes;
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (value.shape[axis] == 1) continue;
    std::size_t at = axes.size();
    while (at > 0 && std::abs(value.strides[axes[at - 1]]) < std::abs(value.strides[axis])) --at;
    axes.insert(at, axis);
  }
  return axes;
}

AxisOrder memory_order(const Step& step, const Values& values) {
  const Value& domain = *values[step.group.domain];
  if (domain.rank() < 2 || domain.is_ragged() || element_count(domain) == 0) return {};
  AxisOrder agreed;
  for (const Load& load : step.loads) {
    if (load.is_gather_source) return {};
    if (load.extent != Extent::full) continue;
    const AxisOrder own = long_axes_in_domain(*values[load.node], domain);
    if (own.empty()) continue;
    if (std::ranges::is_sorted(own) || (!agreed.empty() && own != agreed)) return {};
    agreed = own;
  }
  if (agreed.empty()) return {};

  const bool keeps_rows = keeps_order_of(step.group.axes.value_or(0), agreed);
  for (const Instruction& instruction : step.program->instructions) {
    if (forbids_reordering(instruction, keeps_rows)) return {};
  }
  for (int axis = 0; axis < domain.rank(); ++axis) {
    if (domain.shape[axis] == 1) agreed.insert(axis, axis);
  }
  return agreed;
}

Dims strides_in_order(const Dims& shape, const AxisOrder& order, Extent extent, AxisSet reduced) {
  Dims strides(shape.size(), 0);
  std::int64_t stride = 1;
  for (auto i = std::ssize(order) - 1; i >= 0; --i) {
    const int axis = order[i];
    strides[axis] = stride;
    if (extent == Extent::full || !has(reduced, axis)) {
      stride *= std::max<std::int64_t>(shape[axis], 1);
    }
  }
  for (auto axis = std::ssize(shape) - 1; extent == Extent::squeezed && axis >= 0; --axis) {
    if (has(reduced, static_cast<int>(axis))) strides.erase(axis);
  }
  return strides;
}

}  // namespace serrate::detail
