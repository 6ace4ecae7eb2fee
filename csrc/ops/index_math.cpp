// The shape-only primitives behind index_math.hpp.
#include "ops/index_math.hpp"

#include "core/message.hpp"
#include "serrate/math.hpp"
#include "serrate/views.hpp"

namespace serrate::detail {
namespace {

struct AxisRangeAttrs {
  int first;
  int end;
  SERRATE_ATTRS(first, end)
};

// (x), AxisRangeAttrs.
constexpr Primitive kBlankAxes{
    .name = "blank",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const Value& x = call.input(0);
          const auto [first, end] = call.attrs.as<AxisRangeAttrs>();
          return spec({x.shape.begin() + first, x.shape.begin() + end}, DType::int64, x.device,
                      first == 0 ? x.segments : nullptr);
        },
    .shape_only = 0,
};

// (x, segments), RowsAttrs.
constexpr Primitive kBlankBatch{
    .name = "blank",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          return gathered_spec(call.input(0), call.input(1), call.attrs.as<RowsAttrs>().leading);
        },
    .shape_only = 0,
};

// (x), AxesAttrs.
constexpr Primitive kSize{
    .name = "size",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          return *integer(product(squeezed(call.input(0).shape, ~call.attrs.as<AxesAttrs>().axes)));
        },
    .shape_only = 0,
};

}  // namespace

Array blank_axes(const Array& x, int first, int end) {
  return call(kBlankAxes, {value_of(x)}, AxisRangeAttrs{first, end});
}

Array blank_batch(const Segments& segments, const Array& x, int leading) {
  return call(kBlankBatch, {value_of(x), value_of(segments)}, RowsAttrs{leading});
}

Tensor as_vector(const Array& x) { return reshape(rows_of(x), {-1}); }

Array padded_to_rank(const Array& x, int rank) {
  return x.ndim() == rank ? x : insert_axes(x, axes_between(x.ndim(), rank));
}

Array size_along(const Array& x, AxisSet axes) {
  return call(kSize, {value_of(x)}, AxesAttrs{axes});
}

Array flat_index(const Array& like) { return positions_along(like, first_axes(like.ndim())); }

Array lengths_along(const Array& x, int axis, int end) {
  if (!is_ragged_axis(x, axis)) return size_along(x, axes_between(axis, end));
  return call(kCount, {value_of(blank_axes(x, 0, axis + 1))}, AlongAttrs{only(axis)});
}

Array starts_along(const Array& x, int axis, int end) {
  if (is_ragged_axis(x, axis)) {
    const Ragged batch(x);
    if (axis > 1) return batch.with_values(starts_along(batch.values<Array>(), axis - 1, end - 1));
    return index(batch.segments().offsets(), {Slice{.stop = -1}, NewAxis{}});
  }
  const AxisSet axes = axes_between(axis, end);
  return call(kSegmentIndex, {value_of(blank_axes(x, 0, end))}, AlongAttrs{axes}) *
         size_along(x, axes);
}

Array checked(Indexer indexer, const Array& ids, const Array& sizes) {
  return call(kCheck, {value_of(ids), value_of(sizes)}, CheckAttrs{indexer});
}

void check_ids(std::string_view op, const Array& ids) {
  if (!is_integer(ids.dtype())) {
    fail<TypeError>(op, ": indices must be integers, got ", ids.dtype(), ".");
  }
}

int single_axis(std::string_view op, const Array& x, std::optional<std::int64_t> axis) {
  const auto shape = [&x] { return format_shape(value_of(x)->shape); };
  if (!axis && x.ndim() != 1) {
    fail<ValueError>(op, ": only a vector has a default axis. Pass axis= for shape ", shape(), ".");
  }
  const int chosen = checked_axis(op, axis.value_or(0), x.ndim());
  if (chosen < x.ragged_axes()) {
    fail<ValueError>(op, ": segments differ in length, so it cannot run along axis ", chosen,
                     " of ragged shape ", shape(), ". Axis ", x.ragged_axes(),
                     " runs along each segment.");
  }
  return chosen;
}

}  // namespace serrate::detail
