// Sorts. An engine computes only the permutation (argsort), and a gather applies it.
#include "serrate/sorting.hpp"

#include "core/message.hpp"
#include "graph/memory.hpp"
#include "graph/segments.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/selection.hpp"
#include "serrate/creation.hpp"
#include "serrate/math.hpp"

namespace serrate {

using namespace detail;

namespace {

void check_sortable(std::string_view op, std::int64_t length) {
  if (length > kMaxSortedRows) {
    fail<ValueError>(op, ": can sort up to ", kMaxSortedRows, " elements along an axis, got ",
                     length, ".");
  }
}

void swap_axes(Value& value, int a, int b) {
  std::swap(value.shape[a], value.shape[b]);
  std::swap(value.strides[a], value.strides[b]);
}

// The segment table for sorting each column of a batch: its lengths, repeated once per column.
SegmentTablePtr for_each_column(const Ragged& x, std::int64_t columns) {
  const SegmentTablePtr& table = value_of(x)->segments;
  if (columns == 1) return table;
  const Tensor lengths = reshape(broadcast_to(x.segments().lengths(), {columns, x.size(0)}), {-1});
  if (table->is_checked_on_device) {
    return device_checked_segment_table(*value_of(lengths), false, table->total * columns,
                                        table.get());
  }
  return value_of(Segments::from_lengths(lengths))->segments;
}

struct SortAttrs {
  int axis;
  bool descending;
  SERRATE_ATTRS(axis, descending)
};

// (x), SortAttrs. The axis is swapped to the end, so that each sort is contiguous.
constexpr Primitive kArgsort{
    .name = "argsort",
    .role = Role::opaque,
    .infer = [](const Call& call) { return spec_like(call.input(0), DType::int64); },
    .run =
        [](const Call& call, Value& result) {
          const Array x(call.inputs[0]);
          const std::int64_t elements = element_count(result);
          if (elements == 0) return allocate(result);
          const auto attrs = call.attrs.as<SortAttrs>();
          const int axis = attrs.axis - (x.is_ragged() ? 1 : 0);
          Value keys = flat(*value_of(converted(x, compute_type(x.dtype()))));
          const std::int64_t size = keys.shape[axis];
          const SegmentTablePtr table =
              x.is_ragged() && axis == 0 ? for_each_column(x, elements / size) : nullptr;
          const Segmentation lines = {table.get(), table ? table->count : elements / size,
                                      table ? 0 : size};
          check_sortable("sort", lines.max_length());

          swap_axes(keys, axis, keys.rank() - 1);
          keys = contiguous(keys);
          Value order = spec_like(keys, DType::int64);
          allocate(order);
          engine_of(keys.device)
              .run(SortLaunch{lines, keys.dtype, attrs.descending, keys.memory(), order.memory()});
          swap_axes(order, axis, order.rank() - 1);
          if (x.is_ragged()) order.strides.insert(0, 0);
          result.strides = order.strides;
          result.buffer = order.buffer;
        },
};

Array order_along(const Array& x, int axis, bool descending) {
  return call(kArgsort, {value_of(x)}, SortAttrs{axis, descending});
}

}  // namespace

Array argsort(const Array& x, const SortOptions& options) {
  return order_along(x, single_axis("argsort", x, options.axis), options.descending);
}

Array sort(const Array& x, const SortOptions& options) {
  const int axis = single_axis("sort", x, options.axis);
  return take_unchecked(x, order_along(x, axis, options.descending), axis, Coverage::complete);
}

}  // namespace serrate
