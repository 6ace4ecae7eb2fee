// Sorts. An engine finds either the sorted keys or their order.
#include "serrate/sorting.hpp"

#include "core/message.hpp"
#include "graph/memory.hpp"
#include "graph/segments.hpp"
#include "graph/tape.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/selection.hpp"
#include "ops/sort_now.hpp"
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
SegmentTablePtr for_each_column(const SegmentTablePtr& table, std::int64_t columns) {
  if (columns == 1) return table;
  const Segments segments(share(segments_value(table)));
  const Tensor lengths = reshape(broadcast_to(segments.lengths(), {columns, table->count}), {-1});
  if (table->is_checked_on_device) {
    return device_checked_segment_table(*value_of(lengths), false, table->total * columns,
                                        table.get());
  }
  return value_of(Segments::from_lengths(lengths))->segments.innermost();
}

struct SortAttrs {
  int axis;
  bool descending;
  SERRATE_ATTRS(axis, descending)
};

}  // namespace

// The axis is swapped to the end, so that each sort is contiguous.
Value detail::sort_now(const Array& x, int axis, bool descending, DType result_dtype,
                       const std::function<void(SortLaunch&, Memory)>& ask) {
  const bool by_segment = is_ragged_axis(x, axis);
  axis -= x.ragged_axes();
  Value keys = flat(*value_of(x));
  const std::int64_t size = keys.shape[axis];
  const std::int64_t others = element_count(keys) / size;
  const SegmentTablePtr table =
      by_segment ? for_each_column(value_of(x)->segments.innermost(), others) : nullptr;
  const Segmentation lines = {table.get(), table ? table->count : others, table ? 0 : size};
  check_sortable("sort", lines.max_length());

  swap_axes(keys, axis, keys.rank() - 1);
  keys = contiguous(keys);
  Value sorted = spec_like(keys, result_dtype);
  allocate(sorted);
  SortLaunch launch = {lines, keys.dtype, descending, keys.memory(), {}};
  ask(launch, sorted.memory());
  engine_of(keys.device).run(launch);
  swap_axes(sorted, axis, sorted.rank() - 1);

  Value result = spec_like(*value_of(x), sorted.dtype);
  std::ranges::copy(sorted.strides, result.strides.begin() + x.ragged_axes());
  result.buffer = sorted.buffer;
  return result;
}

namespace {

Value keys_now(const Array& x, SortAttrs attrs) {
  return sort_now(x, attrs.axis, attrs.descending, x.dtype(),
                  [](SortLaunch& launch, Memory result) { launch.sorted_keys = result; });
}

// (x), SortAttrs.
constexpr Primitive kArgsort{
    .name = "argsort",
    .role = Role::opaque,
    .infer = [](const Call& call) { return spec_like(call.input(0), DType::int64); },
    .run =
        [](const Call& call, Value& result) {
          if (element_count(result) == 0) return allocate(result);
          const Array x(call.inputs[0]);
          const auto [axis, descending] = call.attrs.as<SortAttrs>();
          result = sort_now(converted(x, compute_type(x.dtype())), axis, descending, DType::int64,
                            [](SortLaunch& launch, Memory order) { launch.order = order; });
        },
};

Array reinterpreted(const Array& x, DType dtype) {
  Value value = *value_of(x);
  value.dtype = dtype;
  return Array(share(std::move(value)));
}

// A conversion to float32 may change a NaN's bits. So a half float is sorted as the float32 whose
// magnitude has the same distance, in bits, from infinity. This is what that adds, but to zero.
std::int64_t half_key_offset(DType half) {
  return 0x7f800000 - (half == DType::float16 ? 0x7c00 : 0x7f80);
}

// (a half float's bits as uint16, offset): the key's, as uint32.
constexpr Primitive kHalfToKey = inlined([](const Call& call) {
  const Array bits = converted(Array(call.inputs[0]), DType::uint32);
  const Array size = bits & 0x7fff;
  return (bits - size) * 0x10000 + where(size > 0, size + Array(call.inputs[1]), size);
});

// The reverse.
constexpr Primitive kKeyToHalf = inlined([](const Call& call) {
  const Array bits(call.inputs[0]);
  const Array size = bits & 0x7fffffff;
  const Array magnitude = where(size > 0, size - Array(call.inputs[1]), size);
  return converted(where(bits > size, magnitude + 0x8000, magnitude), DType::uint16);
});

Array sort_halves(const Array& x, SortAttrs attrs) {
  const ValuePtr offset = value_of(full({}, half_key_offset(x.dtype()), DType::uint32, x.device()));
  const Array keys(apply(kHalfToKey, {value_of(reinterpreted(x, DType::uint16)), offset}));
  const Array sorted(share(keys_now(reinterpreted(keys, DType::float32), attrs)));
  const Array bits(apply(kKeyToHalf, {value_of(reinterpreted(sorted, DType::uint32)), offset}));
  return reinterpreted(bits, x.dtype());
}

// (x), SortAttrs.
constexpr Primitive kSort{
    .name = "sort",
    .role = Role::opaque,
    .infer = [](const Call& call) { return spec_like(call.input(0), call.input(0).dtype); },
    .run =
        [](const Call& call, Value& result) {
          if (element_count(result) == 0) return allocate(result);
          const Array x(call.inputs[0]);
          const auto attrs = call.attrs.as<SortAttrs>();
          if (is_float(x.dtype()) && size_of(x.dtype()) == 2) {
            result = contiguous(*value_of(sort_halves(x, attrs)));
            return;
          }
          const Array keys = converted(x, compute_type(x.dtype()));
          const Array sorted(share(keys_now(keys, attrs)));
          result = contiguous(*value_of(converted(sorted, x.dtype())));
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
  if (!Tape::any_follows(*value_of(x))) {
    return call(kSort, {value_of(x)}, SortAttrs{axis, options.descending});
  }
  // The gradient will need the order, so one sort serves both.
  return take_unchecked(x, order_along(x, axis, options.descending), axis, Coverage::complete);
}

}  // namespace serrate
