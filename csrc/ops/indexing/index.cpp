// NumPy-style indexing: parses a list of indices, and dispatches each to a view or a gather.
#include <algorithm>

#include "core/message.hpp"
#include "graph/trace.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/key.hpp"
#include "ops/indexing/selection.hpp"
#include "ops/nesting.hpp"
#include "serrate/math.hpp"

namespace serrate {

using namespace detail;

namespace {

using Indices = std::span<const Index>;

template <class T>
bool is_a(const Index& each) {
  return std::holds_alternative<T>(each);
}

bool is_mask(const Array& array) { return array.dtype() == DType::boolean; }

bool is_ragged_mask(const Index& each) {
  const auto* array = std::get_if<Array>(&each);
  return array != nullptr && array->is_ragged() && is_mask(*array);
}

bool is_whole(const Index& each) {
  const auto* slice = std::get_if<Slice>(&each);
  return slice != nullptr && slice->start.value_or(0) == 0 && !slice->stop && slice->step == 1;
}

// How many axes an index applies to.
int axes_used(const Index& each) {
  if (const auto* slice = std::get_if<Slice>(&each); slice != nullptr && slice->step == 0) {
    fail<ValueError>("index: a slice's step must not be 0.");
  }
  if (const auto* array = std::get_if<Array>(&each)) {
    if (is_float(array->dtype())) {
      fail<IndexError>("index: an array must hold integers or bools, got ", array->dtype(), ".");
    }
    return is_mask(*array) ? array->ndim() : 1;
  }
  return is_a<NewAxis>(each) || is_a<Ellipsis>(each) ? 0 : 1;
}

// An array among the indices, and the first axis that it applies to once the others have been.
struct ArrayIndex {
  Array array;
  int axis;
};

Pick pick_by_mask(Array x, Array mask, int axis) {
  if (mask.ndim() == 0) {  // It picks from a new axis of one element.
    x = expand_dims(x, {axis});
    mask = insert_axes(mask, only(0));
  }
  // An empty axis of a mask fits any size, except in a trace, which must serve other masks too.
  for (int each = 0; each < mask.ndim() && !x.is_ragged() && !is_tracing(); ++each) {
    if (value_of(mask)->shape[each] != 0) continue;
    std::vector<Index> none(axis + each, Slice{});
    none.emplace_back(Slice{.stop = 0});
    x = index(x, none);
  }
  check_mask(x, mask, axis);
  return {x, mask, axis, axis + mask.ndim()};
}

struct JoinAttrs {
  bool checks;  // Or else the indices have been checked.
  SERRATE_ATTRS(checks)
};

// (indices along an axis, its size), and so on for the next axes, JoinAttrs: checked flat ids.
constexpr Primitive kJoinIds = inlined([](const Call& call) {
  const auto ids_at = [&call](int input) {
    const Array ids(call.inputs[input]);
    const bool checks = call.attrs.as<JoinAttrs>().checks;
    return checks ? checked(Indexer::index, ids, Array(call.inputs[input + 1])) : ids;
  };
  Array flat = ids_at(0);
  for (int input = 2; input < std::ssize(call.inputs); input += 2) {
    const Array ids = ids_at(input);
    flat = where(minimum(flat, ids) < 0, kBadId, flat * Array(call.inputs[input + 1]) + ids);
  }
  return flat;
});

// The arrays apply to consecutive axes from `axis`, and broadcast against one another.
Pick pick_by_ids(const Array& x, std::span<const ArrayIndex> arrays, int axis) {
  if (arrays.size() == 1) return {x, arrays[0].array, axis, axis + 1};
  Inputs all_ids;
  for (const ArrayIndex& each : arrays) {
    if (is_mask(each.array)) {
      fail<IndexError>("index: a mask must be the only array among the indices.");
    }
    all_ids.push_back(value_of(each.array));
  }
  // One launch does it all, unless it would check broadcast indices over and over.
  const Dims shape = broadcast_spec("index", all_ids, DType::int64).shape;
  const bool checks = std::ranges::all_of(all_ids, [&](auto& ids) { return ids->shape == shape; });
  Inputs inputs;
  int end = axis;
  for (const ValuePtr& ids : all_ids) {
    const Array size = size_along(x, only(end++));
    inputs.push_back(checks ? ids : value_of(checked(Indexer::index, Array(ids), size)));
    inputs.push_back(value_of(size));
  }
  return {x, call(kJoinIds, inputs, JoinAttrs{checks}), axis, end};
}

// As in NumPy, the arrays' broadcast shape replaces the axes that they index, or goes first if they
// are not adjacent.
Pick pick(Array x, std::span<const ArrayIndex> arrays, bool apart) {
  if (apart) {
    if (x.is_ragged()) {
      fail<IndexError>("index: on the trailing axes of ragged shape ",
                       format_shape(value_of(x)->shape), ", arrays and integers must be adjacent.");
    }
    Shape order;
    for (const auto& [array, axis] : arrays) {
      for (int i = 0; i < axes_used(array); ++i) order.push_back(axis + i);
    }
    for (int axis = 0; axis < x.ndim(); ++axis) {
      if (std::ranges::count(order, axis) == 0) order.push_back(axis);
    }
    x = permute_dims(x, order);
  }
  const int axis = apart ? 0 : arrays[0].axis;
  const bool masks = arrays.size() == 1 && is_mask(arrays[0].array);
  return masks ? pick_by_mask(x, arrays[0].array, axis) : pick_by_ids(x, arrays, axis);
}

// Whether something else comes between two of the arrays and integers.
bool are_apart(Indices indices) {
  const auto picks = [](const Index& each) {
    return is_a<Array>(each) || is_a<std::int64_t>(each);
  };
  const auto first = std::ranges::find_if(indices, picks);
  return std::any_of(std::find_if_not(first, indices.end(), picks), indices.end(), picks);
}

// Applies the indices to the dense axes from `axis` on.
Array index_axes(const Array& x, int axis, Indices indices) {
  const auto [view, by, first, end] = pick_axes(x, axis, indices);
  if (!by) return view;
  if (!is_mask(*by)) return take_axes(Indexer::index, view, *by, first, end);
  if (first == 0) return masked_rows(view, *by);
  return take_axes(Indexer::index, view, true_indices(*by), first, end, Coverage::distinct);
}

Ragged index_segments(const Ragged& x, const Index& each) {
  if (const auto* slice = std::get_if<Slice>(&each)) {
    if (slice->step != 1) return strided_segments(x, *slice);
    if (is_whole(each)) return x;
    return slice_batch(x, slice->start.value_or(0), slice->stop.value_or(kLargest));
  }
  const auto& array = std::get<Array>(each);
  if (!is_mask(array)) return take_on(Indexer::index, x, array, 0);
  check_mask(x, array, 0);
  return select_segments(Indexer::index, x, true_indices(array), Coverage::distinct);
}

Array index_ragged_axis(const Array& x, int axis, const Index& each) {
  if (is_whole(each)) return x;
  if (const auto* ids = std::get_if<Array>(&each)) return take_on(Indexer::index, x, *ids, axis);
  const OuterAxes outer("index", x, axis - 1);
  const auto* at = std::get_if<std::int64_t>(&each);
  return outer.restore(at != nullptr ? row_of_each(outer.strip(x), *at)
                                     : slice_rows(outer.strip(x), std::get<Slice>(each)));
}

// For spelled-out indices.
Array index_any(const Array& x, Indices indices) {
  if (!x.is_ragged()) return index_axes(x, 0, indices);
  if (const auto* at = std::get_if<std::int64_t>(indices.data())) {
    return index_any(segment_at(x, *at), indices.subspan(1));
  }
  const auto* first = std::get_if<Array>(indices.data());
  if (first != nullptr && first->ndim() == 0 && !is_mask(*first)) {
    return index_any(take_on(Indexer::index, x, *first, 0), indices.subspan(1));
  }
  const Indices trailing = trailing_indices(x, indices);
  int axis = axes_used(indices[0]);
  Array rows =
      axis > 1 ? masked_rows(x, std::get<Array>(indices[0])) : index_segments(x, indices[0]);
  for (const Index& each : indices.first(indices.size() - trailing.size()).subspan(1)) {
    const int rank = rows.ndim();
    rows = index_ragged_axis(rows, axis, each);
    if (rows.ndim() == rank) ++axis;
  }
  return index_axes(rows, axis, trailing);
}

}  // namespace

std::vector<Index> detail::spelled_out(const Array& x, std::vector<Index> indices) {
  const auto ellipses = std::ranges::count_if(indices, is_a<Ellipsis>);
  if (ellipses > 1) fail<IndexError>("index: there can be only one '...', got ", ellipses, ".");
  int used = 0;
  for (const Index& each : indices) used += axes_used(each);
  if (used > x.ndim()) {
    fail<IndexError>("index: shape ", format_shape(value_of(x)->shape), " has ", x.ndim(),
                     " axes, got ", used, " indices.",
                     std::ranges::any_of(indices, is_ragged_mask)
                         ? " A ragged mask starts at axis 0, as in x[mask]."
                         : "");
  }
  auto at = std::ranges::find_if(indices, is_a<Ellipsis>);
  if (at != indices.end()) at = indices.erase(at);
  indices.insert(at, x.ndim() - used, Slice{});
  return indices;
}

Pick detail::pick_axes(Array x, int axis, Indices indices) {
  Shape inserted;
  std::vector<ArrayIndex> arrays;
  for (const Index& each : indices) {
    const int later = axis + static_cast<int>(inserted.size());
    if (const auto* at = std::get_if<std::int64_t>(&each)) {
      x = selected(x, axis, *at);
    } else if (const auto* slice = std::get_if<Slice>(&each)) {
      if (!is_whole(each)) x = sliced(x, axis, *slice);
      ++axis;
    } else if (const auto* array = std::get_if<Array>(&each)) {
      arrays.push_back({*array, later});
      axis += axes_used(each);
    } else {
      inserted.push_back(later);
    }
  }
  check_rank("index", x.ndim() + std::ssize(inserted));
  if (!inserted.empty()) x = expand_dims(x, inserted);
  return arrays.empty() ? Pick{x} : pick(x, arrays, are_apart(indices));
}

Indices detail::trailing_indices(const Ragged& x, Indices indices) {
  const auto refuse = [&x](std::string_view rule) {
    fail<IndexError>("index: ragged shape ", format_shape(value_of(x)->shape), " takes ", rule,
                     ".");
  };
  const auto* first = std::get_if<Array>(indices.data());
  const bool masks_rows = first != nullptr && is_mask(*first) && first->ndim() > 1;
  const int end = first_trailing_axis(x);
  if (masks_rows && first->ndim() > end) {
    refuse("a mask with no trailing axes, such as (B, None), which keeps whole rows");
  }
  std::size_t count = masks_rows ? 1 : 0;  // Of the indices before the trailing ones.
  for (int axis = masks_rows ? first->ndim() : 0; axis < end; ++axis, ++count) {
    const auto* array = std::get_if<Array>(&indices[count]);
    if (axis > 0 && array != nullptr && is_mask(*array)) refuse("a mask for its rows as x[mask]");
    if (axes_used(indices[count]) != 1) {
      refuse(message("new axes, and masks of several axes, only after its first ",
                     end == 2 ? "two" : std::to_string(end)));
    }
  }
  if (std::ranges::any_of(indices.first(count), is_a<Array>) &&
      std::ranges::count_if(indices, is_a<Array>) > 1) {
    refuse(
        "no second array beside one for its segments or rows. For one row of each segment, use "
        "take_along_axis");
  }
  if (masks_rows) check_mask(x, *first, 0);
  return indices.subspan(count);
}

bool detail::gives_view(const Array& x, const std::vector<Index>& indices) {
  if (std::ranges::any_of(indices, is_a<Array>)) return false;
  if (!x.is_ragged()) return true;
  const std::vector<Index> all = spelled_out(x, indices);
  const auto batch_axis = std::ranges::find_if_not(all, is_a<std::int64_t>);
  if (batch_axis - all.begin() >= x.ragged_axes()) return true;
  const auto* segments = std::get_if<Slice>(&*batch_axis);
  return segments != nullptr && segments->step == 1 &&
         std::all_of(batch_axis + 1, all.begin() + first_trailing_axis(x), is_whole);
}

Array index(const Array& x, const std::vector<Index>& indices) {
  return index_any(x, spelled_out(x, indices));
}

}  // namespace serrate
