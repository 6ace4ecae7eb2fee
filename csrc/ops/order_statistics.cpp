// Lays out the elements along any set of axes as the lines of the select family.
#include "ops/order_statistics.hpp"

#include <bit>

#include "core/message.hpp"
#include "graph/memory.hpp"
#include "graph/segments.hpp"
#include "program/select.hpp"
#include "serrate/math.hpp"

namespace serrate::detail {
namespace {

// The axis of the result that holds the two neighbours.
int pair_axis(AxisSet axes) { return std::bit_width(static_cast<std::uint64_t>(axes)) - 1; }

// A row-major copy of a dense value, with the axes in `last` moved behind the others.
Value with_axes_last(const Value& x, AxisSet last) {
  Value moved = view_of(x);
  int to = 0;
  for (const bool is_last : {false, true}) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (has(last, axis) != is_last) continue;
      moved.shape[to] = x.shape[axis];
      moved.strides[to++] = x.strides[axis];
    }
  }
  return contiguous(moved);
}

void run_order_statistics(const Call& call, Value& result) {
  const Value& x = call.input(0);
  const AxisSet axes = call.attrs.as<AxesAttrs>().axes;
  const Value ranks = contiguous(flat(call.input(1)));
  result.strides = call.input(1).strides;
  std::int64_t stride = 2;
  for (int axis = result.rank() - 1; axis >= result.ragged_axes(); --axis) {
    result.strides[axis] = axis == pair_axis(axes) ? 1 : stride;
    stride *= has(axes, axis) || result.shape[axis] <= 0 ? 1 : result.shape[axis];
  }
  allocate(result);
  if (element_count(x) == 0) return;

  const AxisSet flat_axes = axes >> x.ragged_axes();
  const std::int64_t lines = element_count(ranks);
  const int first = std::countr_zero(static_cast<std::uint64_t>(axes));
  const bool by_segment = first > 0 && first <= x.ragged_axes();
  const Value keys = with_axes_last(flat(x), by_segment ? ~flat_axes : flat_axes);
  const std::int64_t columns = by_segment ? lines / x.segments.of_axis(first)->count : 1;
  const std::int64_t rows = element_count(keys) / columns;
  const SegmentTablePtr table =
      by_segment ? scaled(merged(x.segments, first), rows / x.segments->total) : nullptr;
  const Segmentation batch = {table.get(), lines / columns, table ? 0 : rows / lines};
  if (batch.max_length() > kMaxSortedRows) {
    fail<ValueError>("quantile: can select from up to ", kMaxSortedRows, " elements, got ",
                     batch.max_length(), ".");
  }
  engine_of(x.device).run(OrderStatisticsLaunch{batch, columns, x.dtype, keys.memory(),
                                                ranks.memory(), result.memory()});
}

// (x, ranks), AxesAttrs. The ranks have the reduced shape. So has the result, but for its pair
// axis.
constexpr Primitive kOrderStatistics{
    .name = "order_statistics",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          const Value& ranks = call.input(1);
          Dims shape = ranks.shape;
          shape[pair_axis(call.attrs.as<AxesAttrs>().axes)] = 2;
          return spec(shape, call.input(0).dtype, ranks.device, ranks.segments);
        },
    .run = run_order_statistics,
    .stops_gradient = true,
};

// (x), AxesAttrs.
constexpr Primitive kBlankReduced{
    .name = "blank",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          return reduced_spec(call.input(0), call.attrs.as<AxesAttrs>().axes, DType::int64);
        },
    .shape_only = 0,
};

}  // namespace

Neighbours order_statistics(const Array& x, AxisSet axes, const Array& ranks) {
  if (axes == 0) return {x, x};
  const Array reduced = call(kBlankReduced, {value_of(x)}, AxesAttrs{axes});
  const Array each = call(kBroadcastLike, {value_of(ranks), value_of(reduced)});
  const Array pairs = call(kOrderStatistics, {value_of(x), value_of(each)}, AxesAttrs{axes});
  return {sliced(pairs, pair_axis(axes), {.stop = 1}),
          sliced(pairs, pair_axis(axes), {.start = 1})};
}

}  // namespace serrate::detail
