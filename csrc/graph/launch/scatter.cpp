// Sorts a scatter's axes by their place in the destination, and merges those that it can.
#include "graph/launch/scatter.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/scalar.hpp"
#include "graph/launch/axis_order.hpp"
#include "graph/memory.hpp"

namespace serrate::detail {
namespace {

void append_merged(ScatterAxes& axes, const ScatterAxis& next) {
  if (next.size == 1) return;
  if (axes.empty() || axes.back().to_stride != next.size * next.to_stride ||
      axes.back().from_stride != next.size * next.from_stride) {
    return axes.push_back(next);
  }
  axes.back() = {axes.back().size * next.size, next.to_stride, next.from_stride};
}

// A view with this shape, which the value broadcasts to.
Value stretched_to(Value value, const Dims& shape) {
  Dims strides(shape.size(), 0);
  const std::size_t missing = shape.size() - value.shape.size();
  for (std::size_t axis = 0; axis < value.shape.size(); ++axis) {
    if (value.shape[axis] != 1) strides[missing + axis] = value.strides[axis];
  }
  value.shape = shape;
  value.strides = std::move(strides);
  return value;
}

// The source's axes from `first` up to `end`, merged.
ScatterAxes source_axes(const Value& from, int first, int end) {
  ScatterAxes axes;
  for (int axis = first; axis < end; ++axis) {
    append_merged(axes, {from.shape[axis], 0, from.strides[axis]});
  }
  return axes;
}

// Permutes a mask and the axes of `to` that it covers, from `axis` on, if both lie in one order.
void put_in_memory_order(Value& to, int axis, Value& mask) {
  if (mask.rank() < 2) return;
  const AxisOrder order = long_axes_in_memory(mask);
  const auto distance = [&](int each) { return std::abs(to.strides[axis + each]); };
  if (!std::ranges::is_sorted(order, std::greater(), distance)) return;
  const auto permute = [&order, rank = mask.rank()](Value& value, int first) {
    const Dims shape = value.shape;
    const Dims strides = value.strides;
    std::fill_n(value.shape.begin() + first, rank, 1);
    for (int each = 0; each < std::ssize(order); ++each) {
      value.shape[first + each] = shape[first + order[each]];
      value.strides[first + each] = strides[first + order[each]];
    }
  };
  permute(to, axis);
  permute(mask, 0);
}

}  // namespace

void scatter_into(Value to, int axis, int end, Value ids, ScatterIds kind, const Value& from) {
  Engine& engine = engine_of(to.device);
  if (element_count(to) == 0 || element_count(ids) == 0) return engine.raise_faults();
  if (kind == ScatterIds::mask) put_in_memory_order(to, axis, ids);
  const MemoryRange written(to);
  const auto apart = [&written](const Value& value) {
    return value.buffer && written.overlaps(MemoryRange(value)) ? copied(value) : value;
  };
  const Dims id_shape = kind == ScatterIds::mask ? Dims{1} : ids.shape;
  const int id_end = axis + static_cast<int>(id_shape.size());
  Dims shape(to.shape.begin(), to.shape.begin() + axis);
  for (const std::int64_t size : id_shape) shape.push_back(size);
  for (int each = end; each < to.rank(); ++each) shape.push_back(to.shape[each]);

  const Value named = contiguous(apart(ids));
  Value source = stretched_to(apart(from), shape);
  if (source_axes(source, axis, id_end).size() > 1) source = copied(source);
  const ScatterAxes rows = source_axes(source, axis, id_end);

  ScatterLaunch launch = {.to = to.memory(),
                          .ids = named.memory(),
                          .kind = kind,
                          .count = element_count(named),
                          .element_size = static_cast<int>(size_of(to.dtype)),
                          .from = source.memory(),
                          .from_stride = rows.empty() ? 0 : rows[0].from_stride,
                          .fill = from.form == Form::scalar ? stored_bits(from) : 0,
                          .raises_faults = true};
  ScatterAxes row;
  for (int each = 0; each < to.rank(); ++each) {
    if (each >= axis && each < end) {
      append_merged(launch.picked, {to.shape[each], to.strides[each]});
    } else {
      const std::int64_t from_stride = source.strides[each < axis ? each : each - end + id_end];
      row.push_back({to.shape[each], to.strides[each], from_stride});
    }
  }
  const auto distance = [](const ScatterAxis& each) { return std::abs(each.to_stride); };
  const bool has_one_row = launch.picked.empty();
  if (has_one_row) launch.picked.push_back({1, 0});
  std::ranges::sort(row, std::greater(), distance);
  for (const ScatterAxis& each : row) {
    const bool is_outer = !has_one_row && distance(each) > distance(launch.picked.back());
    append_merged(is_outer ? launch.outer : launch.inner, each);
  }
  engine.run(launch);
}

}  // namespace serrate::detail
