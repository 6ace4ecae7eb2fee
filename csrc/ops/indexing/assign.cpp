// In-place writes: `x[...] = y`, and operators such as +=.
#include <algorithm>

#include "core/message.hpp"
#include "graph/launch/scatter.hpp"
#include "graph/memory.hpp"
#include "graph/trace.hpp"
#include "graph/writes.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/key.hpp"
#include "ops/indexing/selection.hpp"
#include "ops/nesting.hpp"
#include "serrate/math.hpp"

namespace serrate {

using namespace detail;

namespace {

// `source` with the target's dtype, as something that broadcasts to its shape.
Array fitted(const ValuePtr& target, Array source) {
  while (!source.is_ragged() && source.ndim() > target->rank() && source.size(0) == 1) {
    source = remove_axes(source, only(0));  // As NumPy does.
  }
  check_broadcasts_to("assign (the target's shape, then the source's)", value_of(source), target);
  return converted(source, target->dtype);
}

// `source` with the target's dtype, as a scalar or something that broadcasts against the target's
// flat shape.
ValuePtr prepared_source(const ValuePtr& target, const Operand& source) {
  if (const Scalar* scalar = source.scalar()) {
    const Scalar number = target->dtype == DType::boolean ? Scalar(scalar->real() != 0) : *scalar;
    return scalar_value("assign", number, target->dtype);
  }
  Array array = fitted(target, *source.array());
  const Value& given = *value_of(array);
  if (is_per_segment(given, *target)) {
    Dims shape = given.shape;
    std::copy_n(target->shape.begin(), target->first_trailing_axis(), shape.begin());
    const ValuePtr rows = share(spec(shape, target->dtype, target->device, target->segments));
    array = call(kBroadcastLike, {value_of(array), rows});
  }
  if (array.is_ragged()) return share(flat(*value_of(array)));
  const int extra = array.ndim() - (target->rank() - target->ragged_axes());
  return value_of(extra > 0 ? remove_axes(array, first_axes(extra)) : array);
}

void check_assignable(const ValuePtr& value, const Operand& source) {
  if (is_recorded(*value) ||
      (source.array() != nullptr && is_recorded(*value_of(*source.array())))) {
    fail<TraceError>(
        "assign: under fuse, or with values that a gradient is taken through, no items can be "
        "assigned. Build a new array, as with where(condition, new, old), or use x += y.");
  }
  check_real("assign", *value);
  if (source.array() != nullptr) check_real("assign", *value_of(*source.array()));
}

// A spec of what `pick` would read, with ids of this shape.
ValuePtr picked_spec(const Pick& pick, const Dims& id_shape, const SegmentTables& id_segments) {
  const Value& view = *value_of(pick.view);
  Dims shape(view.shape.begin(), view.shape.begin() + pick.axis);
  for (const std::int64_t size : id_shape) shape.push_back(size);
  for (int axis = pick.end; axis < view.rank(); ++axis) shape.push_back(view.shape[axis]);
  check_rank("index", std::ssize(shape));
  return share(spec(shape, view.dtype, view.device, pick.axis > 0 ? view.segments : id_segments));
}

// Scatters `source`, which must broadcast to `picked`, by ids or a mask.
void scatter_picked(const Pick& pick, const Array& by, ScatterIds kind, const ValuePtr& picked,
                    const Operand& source) {
  const Value to = flat(*value_of(pick.view));
  const ValuePtr from = prepared_source(picked, source);
  const int merged = pick.view.ragged_axes();
  scatter_into(to, std::max(pick.axis - merged, 0), pick.end - merged, flat(*value_of(by)), kind,
               *from);
  if (element_count(to) != 0) ++to.buffer->version;
}

void assign_by_ids(const Pick& pick, const Array& ids, ScatterIds kind, const Operand& source) {
  const ValuePtr picked = picked_spec(pick, value_of(ids)->shape, value_of(ids)->segments);
  scatter_picked(pick, ids, kind, picked, source);
}

// Whether a source is the same all along the axes from `first` up to `end` of what it broadcasts
// to.
bool is_uniform_along(const Operand& source, int first, int end, int rank) {
  if (source.array() == nullptr) return true;
  const Value& value = *value_of(*source.array());
  const int missing = rank - value.rank();
  for (int axis = std::max(first, missing); axis < end; ++axis) {
    if (value.shape[axis - missing] != 1) return false;
  }
  return true;
}

// The true elements are counted and listed only if they get different values.
void assign_by_mask(const Pick& pick, const Array& mask, const Operand& source) {
  const ValuePtr picked = mask.is_ragged()
                              ? picked_spec(pick, value_of(mask)->shape, value_of(mask)->segments)
                              : picked_spec(pick, {kUnknown}, nullptr);
  if (is_uniform_along(source, pick.axis, pick.axis + mask.ragged_axes() + 1, picked->rank())) {
    return scatter_picked(pick, mask, ScatterIds::mask, picked, source);
  }
  const Array ids = mask.is_ragged() ? masked_rows(flat_index(whole_blank(mask)), mask)
                                     : Array(true_indices(mask));
  assign_by_ids(pick, ids, ScatterIds::distinct, source);
}

void assign_picked(const Pick& pick, const Operand& source) {
  if (!pick.by) return assign(pick.view, source);
  const Array& by = *pick.by;
  if (by.dtype() == DType::boolean) return assign_by_mask(pick, by, source);
  common_device("index", std::array{value_of(pick.view), value_of(by)});
  if (by.is_ragged() && pick.axis != 0) {
    fail<ValueError>(
        "index: ragged ids go on axis 0 of a tensor or a ragged axis of a batch, got axis ",
        pick.axis, " of shape ", format_shape(value_of(pick.view)->shape), ".");
  }
  if (pick.end > pick.axis + 1) return assign_by_ids(pick, by, ScatterIds::repeating, source);
  // A GPU's scatter checks them while it looks for repeats, which saves a launch.
  if (by.device() != cpu() && by.dtype() == DType::int64 &&
      element_count(flat(*value_of(pick.view))) != 0) {
    check_real("index", *value_of(by));
    return assign_by_ids(pick, by, ScatterIds::unchecked, source);
  }
  const Array size(integer(pick.view.size(pick.axis)));
  assign_by_ids(pick, checked(Indexer::index, by, size), ScatterIds::repeating, source);
}

// (starts, ends, positions): the ids of the rows at those positions. A bad one stays negative.
constexpr Primitive kRowsAtPositions = inlined([](const Call& call) {
  const Array starts(call.inputs[0]);
  return starts + checked(Indexer::index, Array(call.inputs[2]), Array(call.inputs[1]) - starts);
});

// The ids in the batch of the rows of `x[segments, rows]`, in the shape of those rows.
Array picked_row_ids(const Ragged& x, const Index& segments, const Index& rows) {
  if (const auto* ids = std::get_if<Array>(&segments)) check_segment_ids("index", *ids);
  const RowSpans all = row_spans(x);
  RowSpans spans = {index(all.starts, {segments}), index(all.ends, {segments})};
  if (const auto* slice = std::get_if<Slice>(&rows)) return sliced_row_ids(spans, *slice);

  const auto* at = std::get_if<std::int64_t>(&rows);
  const ValuePtr positions = at != nullptr ? integer(*at) : value_of(std::get<Array>(rows));
  const std::int64_t count = spans.starts.size(0);
  if (positions->is_ragged() ? positions->rank() > 2 || positions->shape[0] != count
                             : positions->rank() > 1) {
    fail<ValueError>("index: ids on the ragged axis must have shape (k,) or (", count,
                     ", None), got ", format_shape(positions->shape), ".");
  }
  if (positions->rank() > 0) {
    spans = {insert_axes(spans.starts, only(1)), insert_axes(spans.ends, only(1))};
  }
  return call(kRowsAtPositions, {value_of(spans.starts), value_of(spans.ends), positions});
}

// The same for the indices of all axes before the trailing ones. Each ragged axis picks among the
// entries that the one before it has picked.
Array picked_row_ids(const Ragged& x, std::span<const Index> indices) {
  const auto* first = std::get_if<Array>(indices.data());
  const bool masks = first != nullptr && first->is_ragged() && first->dtype() == DType::boolean;
  Array ids = masks ? masked_rows(flat_index(whole_blank(*first)), *first)
                    : picked_row_ids(x, indices[0], indices[1]);
  const auto inner = indices.subspan(masks ? 1 : 2);
  if (!inner.empty() && ids.ndim() > 1) ids = as_batch(ids);
  for (int i = 0; i < std::ssize(inner); ++i) {
    const OuterAxes outer("index", ids, ids.ragged_axes());
    Index each = inner[i];
    if (auto* own = std::get_if<Array>(&each)) {
      check_ids_in_segments("index", x, *own, ids.ndim());
      if (own->is_ragged()) *own = outer.strip(*own);
    }
    const int count = x.ragged_axes() - static_cast<int>(inner.size()) + i;
    const Ragged entries = OuterAxes("index", x, count).strip(x);
    const Array picked = picked_row_ids(entries, outer.strip(ids), each);
    const bool is_outer = i + 1 < std::ssize(inner) && picked.ndim() > 1;
    ids = outer.restore(is_outer ? as_batch(picked) : picked);
  }
  return ids;
}

// For spelled-out indices.
void assign_any(const Array& x, std::span<const Index> indices, const Operand& source) {
  if (!x.is_ragged()) return assign_picked(pick_axes(x, 0, indices), source);
  if (const auto* at = std::get_if<std::int64_t>(indices.data())) {
    return assign_any(segment_at(x, *at), indices.subspan(1), source);
  }
  const auto* first = std::get_if<Array>(indices.data());
  if (first != nullptr && first->ndim() == 0 && first->dtype() != DType::boolean) {
    const auto at = checked(Indexer::index, *first, Array(integer(x.size(0)))).item<std::int64_t>();
    return assign_any(segment_at(x, at), indices.subspan(1), source);
  }
  const int end = first_trailing_axis(x);
  const std::span<const Index> trailing = trailing_indices(x, indices);
  const std::vector<Index> leading(indices.begin(), indices.end() - std::ssize(trailing));
  const auto is_array = [](const Index& each) { return std::holds_alternative<Array>(each); };
  if (std::ranges::any_of(trailing, is_array)) {
    // Slices name no row twice, so a copy of their rows can be written back.
    const Array rows = index(x, leading);
    const Pick pick = pick_axes(rows, rows.ndim() - (x.ndim() - end), trailing);
    assign_picked(pick, source);
    if (!gives_view(x, leading)) assign_at(x, leading, rows);
    return;
  }
  const Pick rows = {.view = pick_axes(x, end, trailing).view, .axis = 0, .end = end};
  if (leading.size() == 1) return assign_by_mask(rows, std::get<Array>(leading[0]), source);
  const bool may_repeat = std::ranges::any_of(leading, is_array);
  assign_by_ids(rows, picked_row_ids(x, leading),
                may_repeat ? ScatterIds::repeating : ScatterIds::distinct, source);
}

}  // namespace

void assign(const Array& target, const Operand& source) {
  const ValuePtr& value = value_of(target);
  check_assignable(value, source);
  check_writable("assign", *value);
  const Value to = flat(*value);
  ValuePtr from = prepared_source(value, source);
  if (element_count(to) == 0) return;
  if (from->form == Form::scalar) {
    from = apply(kBroadcastLike, {from, share(spec({}, to.dtype, to.device))});
  }
  ++to.buffer->version;
  if (!MemoryRange(to).overlaps(MemoryRange(*from))) return copy_into(to, *from);
  if (!are_same_elements(to, *from)) copy_into(to, copied(*from));
}

void detail::update(std::string_view op, const Array& target, const Array& source) {
  const ValuePtr& value = value_of(target);
  check_writable(op, *value);
  ValuePtr result = value_of(fitted(value, source));
  // This node makes each replay check the shapes again.
  if (is_tracing()) result = apply(kBroadcastLike, {result, value});
  overwrite(value, result);
}

void assign_at(const Array& target, const std::vector<Index>& indices, const Operand& source) {
  check_assignable(value_of(target), source);
  if (gives_view(target, indices)) return assign(index(target, indices), source);
  check_writable("assign", *value_of(target));
  assign_any(target, spelled_out(target, indices), source);
}

}  // namespace serrate
