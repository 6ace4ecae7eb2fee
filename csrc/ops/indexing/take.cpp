// take and take_along_axis: each turns its ids into those of a gather.
#include "core/message.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/selection.hpp"
#include "ops/nesting.hpp"
#include "serrate/indexing.hpp"
#include "serrate/math.hpp"

namespace serrate {

using namespace detail;

namespace {

// What becomes of an id that is out of range.
enum class Outside : std::uint8_t {
  impossible,  // All ids are in range, and none is negative.
  fault,
  skipped,  // It becomes -1, which selects no row.
};

// What an op does about such an id: it gives the fill, or without one reports a fault.
struct Bounds {
  Indexer indexer;
  ValuePtr fill = nullptr;

  Outside outside() const { return fill ? Outside::skipped : Outside::fault; }
};

Bounds bounds_for(Indexer indexer, const Array& x, const std::optional<Scalar>& fill) {
  if (!fill) return {indexer};
  check_holds(label_of(indexer), "the fill", x.dtype(), *fill);
  return {indexer, scalar_value(label_of(indexer), *fill, x.dtype())};
}

// The ids counted from 0, with a negative one for each that is out of range.
Array bounded(Indexer indexer, Outside outside, const Array& ids, const Array& sizes) {
  if (outside == Outside::fault) return checked(indexer, ids, sizes);
  const Array given =
      converted(ids.dtype() == DType::uint64 ? minimum(ids, kLargest) : ids, DType::int64);
  const Array wrapped = where(given < 0, given + sizes, given);
  return where((wrapped >= 0) & (wrapped < sizes), wrapped, -1);
}

// `flat`, but negative where the bounded ids that it comes from are. The CPU throws at a fault, so
// there none is.
Array keeping_negatives(Outside outside, const Array& ids, const Array& flat) {
  const bool throws = outside == Outside::fault && ids.device() == serrate::cpu();
  return outside == Outside::impossible || throws ? flat : where(ids < 0, ids, flat);
}

Array gather_or_fill(const Bounds& bounds, const Array& x, const Array& ids, int leading,
                     Coverage coverage) {
  Array taken = gather(x, ids, leading, coverage);
  if (!bounds.fill) return taken;
  return where(padded_to_rank(ids >= 0, taken.ndim()), taken, Array(bounds.fill));
}

struct TakeAttrs {
  Indexer indexer;
  Outside outside;
  int axis;
  int end;
  SERRATE_ATTRS(indexer, outside, axis, end)
};

// (x, ids), TakeAttrs.
constexpr Primitive kTakeIds = inlined([](const Call& call) {
  const Array x(call.inputs[0]);
  const auto [indexer, outside, axis, end] = call.attrs.as<TakeAttrs>();
  Array indices = bounded(indexer, outside, Array(call.inputs[1]), lengths_along(x, axis, end));
  if (axis == 0) return indices;
  const Array starts = flat_index(blank_axes(x, 0, axis)) * lengths_along(x, axis, end);
  return keeping_negatives(outside, indices,
                           padded_to_rank(starts, axis + indices.ndim()) + indices);
});

struct TakeAlongAttrs {
  Indexer indexer;
  Outside outside;
  int axis;
  SERRATE_ATTRS(indexer, outside, axis)
};

// (x, ids), TakeAlongAttrs: the flat indices of the elements that are taken.
constexpr Primitive kAlongIds{
    .name = "index",
    .role = Role::composite,
    .infer =
        [](const Call& call) {
          constexpr std::string_view kOp = "take_along_axis";
          const Value& x = call.input(0);
          const Value& ids = call.input(1);
          const bool both = x.is_ragged() && ids.form != Form::scalar;
          if (both && differ(x.shape[0], ids.shape[0]) && (ids.is_ragged() || ids.shape[0] != 1)) {
            fail<ValueError>(kOp, ": shape ", format_shape(x.shape), " needs ids for ", x.shape[0],
                             " segments, got shape ", format_shape(ids.shape), ".");
          }
          const ValuePtr starts =
              share(reduced_spec(x, only(call.attrs.as<TakeAlongAttrs>().axis), DType::int64));
          return broadcast_spec(kOp, std::array{starts, call.inputs[1]}, DType::int64);
        },
    .expand =
        [](const Call& call) {
          const Array x(call.inputs[0]);
          const auto [indexer, outside, axis] = call.attrs.as<TakeAlongAttrs>();
          const auto aligned = [&x](const Array& each) {
            return each.ndim() == 0 ? each : padded_to_rank(each, x.ndim());
          };
          Array indices(call.inputs[1]);
          if (outside != Outside::impossible) {
            indices = bounded(indexer, outside, indices, aligned(lengths_along(x, axis, axis + 1)));
          }
          Array flat = axis == 0 ? indices : aligned(starts_along(x, axis, axis + 1)) + indices;
          if (axis + 1 < x.ndim()) {
            const AxisSet later = axes_between(axis + 1, x.ndim());
            flat = flat * size_along(x, later) + flat_index(blank_axes(x, axis + 1, x.ndim()));
          }
          return keeping_negatives(outside, indices, flat);
        },
    .shape_only = 0,
};

// Two tests of (x, ids) that allow a cheaper gather. A trace guards each one that it relies on.
//
// Whether each id picks a whole row of the axes after `axis`.
bool picks_rows(const Value& /*x*/, const Value& ids, int axis) {
  return axis + 1 < ids.rank() &&
         std::all_of(ids.shape.begin() + axis + 1, ids.shape.end(), [](auto n) { return n == 1; });
}

// Whether one element is picked along the axis, and `x` is not broadcast, so none is picked twice.
bool picks_one(const Value& x, const Value& ids, int axis) {
  for (int other = x.first_trailing_axis(); other < x.rank(); ++other) {
    const bool may_be_one = x.shape[other] == 1 || x.shape[other] == kUnknown;
    if (other != axis && may_be_one && ids.shape[other] != 1) return false;
  }
  return ids.shape[axis] == 1;
}

template <bool (*kHolds)(const Value&, const Value&, int)>
bool holds_from_now_on(const Array& x, const Array& ids, int axis) {
  static constexpr Primitive kGuard{
      .name = "guard", .role = Role::view, .infer = [](const Call& call) {
        return verdict(kHolds(call.input(0), call.input(1), call.attrs.as<AxisAttrs>().axis));
      }};
  if (!kHolds(*value_of(x), *value_of(ids), axis)) return false;
  guard_verdict(kGuard, {value_of(x), value_of(ids)}, AxisAttrs{axis});
  return true;
}

Array take_along(const Bounds& bounds, const Array& x, Array ids, int axis) {
  Coverage coverage = Coverage::any;
  const int leading = holds_from_now_on<picks_rows>(x, ids, axis) ? axis + 1 : x.ndim();
  if (holds_from_now_on<picks_one>(x, ids, axis)) {
    coverage = axis + 1 == leading ? Coverage::single : Coverage::distinct;
  }
  if (leading < x.ndim()) ids = remove_axes(ids, axes_between(leading, x.ndim()));
  const Array flat = call(kAlongIds, {value_of(blank_axes(x, 0, leading)), value_of(ids)},
                          TakeAlongAttrs{bounds.indexer, bounds.outside(), axis});
  return gather_or_fill(bounds, x, flat, leading, coverage);
}

Array take_dense(const Bounds& bounds, const Array& x, const Array& ids, int axis, int end,
                 Coverage coverage = Coverage::any) {
  const std::string_view op = label_of(bounds.indexer);
  common_device(op, std::array{value_of(x), value_of(ids)});
  if (ids.ndim() == 0) {
    return remove_axes(take_dense(bounds, x, insert_axes(ids, only(0)), axis, end), only(axis));
  }
  if (ids.is_ragged() && axis != 0) {
    fail<ValueError>(op,
                     ": ragged ids go on axis 0 of a tensor or a ragged axis of a batch, got axis ",
                     axis, " of shape ", format_shape(value_of(x)->shape), ".");
  }
  check_rank(op, x.ndim() - (end - axis) + ids.ndim());
  if (axis == 0 && end > 1) return gather(x, ids, end, coverage);
  const Array flat = call(kTakeIds, {value_of(x), value_of(ids)},
                          TakeAttrs{bounds.indexer, bounds.outside(), axis, end});
  return gather_or_fill(bounds, x, flat, end, coverage);
}

// With a fill, an id that is out of range gives an empty segment: there is no length to fill.
Ragged take_segments(const Bounds& bounds, const Ragged& x, const Array& ids, Coverage coverage) {
  if (!bounds.fill || ids.ndim() != 1) return select_segments(bounds.indexer, x, ids, coverage);
  const Array chosen = call(kTakeIds, {value_of(blank_axes(x, 0, 1)), value_of(ids)},
                            TakeAttrs{bounds.indexer, Outside::skipped, 0, 1});
  return gather_segments(x, chosen, coverage);
}

// Removes an axis 1 that has one entry in each segment.
Array only_entries(const Array& x) {
  return x.is_ragged() ? Ragged(x).values<Array>() : remove_axes(x, only(1));
}

// Along axis 1, by ids of shape (B, kRagged) or (1, k).
Array take_entries(const Bounds& bounds, const Ragged& x, const Array& ids) {
  if (x.ragged_axes() == 1) return take_along(bounds, x, padded_to_rank(ids, x.ndim()), 1);
  const Array flat = call(kAlongIds, {value_of(blank_axes(x, 0, 2)), value_of(ids)},
                          TakeAlongAttrs{bounds.indexer, bounds.outside(), 1});
  return gather_entries(x, flat, Coverage::any);
}

// take_along_axis on an outer ragged axis, where each id picks a whole segment.
Array take_along_outer(const Bounds& bounds, const Ragged& x, const Array& ids, int axis) {
  const std::string_view op = label_of(bounds.indexer);
  if (!holds_from_now_on<picks_rows>(x, ids, axis)) {
    fail<ValueError>(
        op, ": along axis ", axis, " of ragged shape ", format_shape(value_of(x)->shape),
        " it takes whole segments, so the ids need size 1 on all later axes, got shape ",
        format_shape(value_of(ids)->shape), ".");
  }
  const OuterAxes outer(op, x, axis - 1);
  const Array entries = outer.strip(remove_axes(ids, axes_between(axis + 1, ids.ndim())));
  return outer.restore(take_entries(bounds, outer.strip(x), entries));
}

Array take_any(const Bounds& bounds, const Array& x, const Array& ids, int axis) {
  const std::string_view op = label_of(bounds.indexer);
  if (axis >= first_trailing_axis(x)) return take_dense(bounds, x, ids, axis, axis + 1);
  common_device(op, std::array{value_of(x), value_of(ids)});
  if (axis == 0 && ids.ndim() == 0) {
    return take_segments(bounds, x, insert_axes(ids, only(0)), Coverage::distinct).values<Array>();
  }
  if (axis == 0) return take_segments(bounds, x, ids, Coverage::any);
  check_ids_in_segments(op, x, ids, axis);
  const OuterAxes outer(op, x, axis - 1);
  const Array for_each =
      ids.is_ragged() ? outer.strip(ids) : padded_to_rank(insert_axes(ids, only(0)), 2);
  const Array taken = take_entries(bounds, outer.strip(x), for_each);
  return outer.restore(ids.ndim() == 0 ? only_entries(taken) : taken);
}

}  // namespace

Array detail::take_axes(Indexer indexer, const Array& x, const Array& ids, int axis, int end,
                        Coverage coverage) {
  return take_dense({indexer}, x, ids, axis, end, coverage);
}

Array detail::take_on(Indexer indexer, const Array& x, const Array& ids, int axis) {
  return take_any({indexer}, x, ids, axis);
}

Array detail::flat_ids_along(const Array& x, const Array& indices, int axis) {
  return call(kAlongIds, {value_of(x), value_of(indices)},
              TakeAlongAttrs{Indexer::index, Outside::impossible, axis});
}

Array detail::take_unchecked(const Array& x, const Array& indices, int axis, Coverage coverage) {
  return gather(x, flat_ids_along(x, indices, axis), x.ndim(), coverage);
}

Array detail::row_of_each(const Ragged& x, std::int64_t position) {
  const Array rows = call(kAlongIds, {value_of(blank_axes(x, 0, 2)), integer(position)},
                          TakeAlongAttrs{Indexer::index, Outside::fault, 1});
  return only_entries(gather_entries(x, rows, Coverage::single));
}

void detail::check_ids_in_segments(std::string_view op, const Array& x, const Array& ids,
                                   int axis) {
  if (ids.is_ragged() ? ids.ragged_axes() == axis && ids.ndim() == axis + 1 : ids.ndim() <= 1)
    return;
  std::string own = "(B";
  for (int each = 0; each < axis; ++each) own += ", None";
  fail<ValueError>(op, ": ids on ragged axis ", axis, " of shape ",
                   format_shape(value_of(x)->shape), " must have shape (k,) or ", own, "), got ",
                   format_shape(value_of(ids)->shape), ". See take_along_axis.");
}

Array take(const Array& x, const Array& ids, std::optional<std::int64_t> axis,
           std::optional<Scalar> fill) {
  check_ids("take", ids);
  const int chosen = axis ? checked_axis("take", *axis, x.ndim()) : single_axis("take", x, axis);
  return take_any(bounds_for(Indexer::take, x, fill), x, ids, chosen);
}

Array take_along_axis(const Array& x, const Array& ids, std::int64_t axis,
                      std::optional<Scalar> fill) {
  constexpr std::string_view kOp = "take_along_axis";
  check_ids(kOp, ids);
  common_device(kOp, std::array{value_of(x), value_of(ids)});
  if (ids.ndim() != x.ndim()) {
    fail<ValueError>(kOp, ": the ids need the rank of shape ", format_shape(value_of(x)->shape),
                     ", got shape ", format_shape(value_of(ids)->shape), ".");
  }
  const Bounds bounds = bounds_for(Indexer::take_along_axis, x, fill);
  const int chosen = checked_axis(kOp, axis, x.ndim());
  if (chosen > 0 && chosen < x.ragged_axes()) return take_along_outer(bounds, x, ids, chosen);
  return take_along(bounds, x, ids, single_axis(kOp, deepest_of(std::array{ids, x}), axis));
}

}  // namespace serrate
