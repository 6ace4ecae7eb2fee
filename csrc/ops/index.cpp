// Basic indexing, and assignment to the views that it gives.
#include <algorithm>
#include <limits>

#include "core/message.hpp"
#include "core/scalar.hpp"
#include "graph/memory.hpp"
#include "graph/trace.hpp"
#include "ops/internal.hpp"
#include "serrate/views.hpp"

namespace serrate {

using namespace detail;

namespace {

constexpr std::int64_t kEnd = std::numeric_limits<std::int64_t>::max();

// (x), attrs {axis, index}.
constexpr Primitive kSelect{
    .name = "index",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          Value view = view_of(call.input(0));
          const int axis = call.attr<int>(0);
          const std::int64_t size = view.shape[axis];
          if (size != kUnknown) {
            view.offset +=
                checked_index(call.attrs[1], size, "an axis of size") * view.strides[axis];
          }
          view.shape.erase(axis);
          view.strides.erase(axis);
          return view;
        },
};

// (x), attrs {axis, start, stop, step}.
constexpr Primitive kSlice{
    .name = "slice",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          Value view = view_of(call.input(0));
          const int axis = call.attr<int>(0);
          std::int64_t& size = view.shape[axis];
          if (size == kUnknown) return view;
          const std::int64_t step = call.attrs[3];
          const std::int64_t start = slice_bound(call.attrs[1], size, step < 0);
          const std::int64_t stop = slice_bound(call.attrs[2], size, step < 0);
          const std::int64_t span = step < 0 ? start - stop : stop - start;
          size = span > 0 ? (span - 1) / std::abs(step) + 1 : 0;
          if (size > 0) view.offset += start * view.strides[axis];
          if (size > 1) view.strides[axis] *= step;
          return view;
        },
};

bool is_whole(const Slice& slice) {
  return slice.start.value_or(0) == 0 && !slice.stop && slice.step == 1;
}

Array sliced(const Array& x, int axis, const Slice& slice) {
  if (slice.step == 0) fail<ValueError>("index: a slice's step must not be 0.");
  if (is_whole(slice)) return x;
  const bool backward = slice.step < 0;
  return call(kSlice, {value_of(x)},
              {axis, slice.start.value_or(backward ? kEnd : 0),
               slice.stop.value_or(backward ? -kEnd : kEnd), std::max(slice.step, -kEnd)});
}

// The indices with one entry per axis, besides the new axes.
std::vector<Index> spelled_out(const Array& x, std::vector<Index> indices) {
  const auto is_ellipsis = [](const Index& each) { return std::holds_alternative<Ellipsis>(each); };
  const auto ellipses = std::ranges::count_if(indices, is_ellipsis);
  if (ellipses > 1) fail<IndexError>("index: there can be only one '...', got ", ellipses, ".");
  const auto used = std::ssize(indices) - ellipses - std::ranges::count_if(indices, [](auto& each) {
                      return std::holds_alternative<NewAxis>(each);
                    });
  if (used > x.ndim()) {
    fail<IndexError>("index: shape ", format_shape(value_of(x)->shape), " has ", x.ndim(),
                     " axes, got ", used, " indices.");
  }
  auto place = std::ranges::find_if(indices, is_ellipsis);
  if (place != indices.end()) place = indices.erase(place);
  indices.insert(place, x.ndim() - used, Slice{});
  return indices;
}

// Applies the indices to the axes from `axis` on.
Array index_axes(Array x, int axis, std::span<const Index> indices) {
  Shape inserted;
  for (const Index& each : indices) {
    if (const auto* place = std::get_if<std::int64_t>(&each)) {
      x = call(kSelect, {value_of(x)}, {axis, *place});
    } else if (const auto* slice = std::get_if<Slice>(&each)) {
      x = sliced(x, axis++, *slice);
    } else {
      inserted.push_back(axis + std::ssize(inserted));
    }
  }
  return inserted.empty() ? x : expand_dims(x, inserted);
}

Array index_batch(const Ragged& x, std::span<const Index> indices) {
  if (const auto* place = std::get_if<std::int64_t>(indices.data())) {
    return index_axes(x[*place], 0, indices.subspan(1));
  }
  const auto* segments = std::get_if<Slice>(indices.data());
  const auto* rows = std::get_if<Slice>(&indices[1]);
  if (segments == nullptr || segments->step != 1 || rows == nullptr || !is_whole(*rows)) {
    fail<IndexError>(
        "index: ragged shape ", format_shape(value_of(x)->shape),
        " takes an integer, or a slice of step 1 and then ':', on its first two axes.");
  }
  const Ragged batch = is_whole(*segments) ? x
                                           : slice_batch(x, segments->start.value_or(0),
                                                         segments->stop.value_or(kEnd));
  return index_axes(batch, 2, indices.subspan(2));
}

// Whether two values' address ranges meet. Two buffers may wrap the same memory.
bool may_overlap(const Value& a, const Value& b) {
  const auto range = [](const Value& value) {
    const auto [first, last] = reach(value.shape, value.strides);
    const auto base = reinterpret_cast<std::intptr_t>(value.memory().address());
    return std::pair(base + first * size_of(value.dtype), base + (last + 1) * size_of(value.dtype));
  };
  const auto [a_begin, a_end] = range(a);
  const auto [b_begin, b_end] = range(b);
  return a_begin < b_end && b_begin < a_end;
}

// `source` with the target's dtype, as something that broadcasts against the target's flat shape.
Value prepared_source(const ValuePtr& target, const Operand& source) {
  if (const Scalar* scalar = source.scalar()) {
    const Scalar number = target->dtype == DType::boolean ? Scalar(scalar->real() != 0) : *scalar;
    const ValuePtr one_element = share(spec({}, target->dtype, target->device));
    return *apply(kBroadcastLike, {scalar_value("assign", number, target->dtype), one_element});
  }
  Array array = *source.array();
  while (!array.is_ragged() && array.ndim() > target->rank() && array.size(0) == 1) {
    array = remove_axes(array, only(0));  // As NumPy does.
  }
  check_broadcasts_to("assign", value_of(array), target);
  ValuePtr value = value_of(converted(array, target->dtype));
  if (target->is_ragged() && !value->is_ragged()) value = apply(kBroadcastLike, {value, target});
  return flat(*value);
}

}  // namespace

std::int64_t detail::checked_index(std::int64_t index, std::int64_t size, std::string_view what) {
  if (index < -size || index >= size) {
    fail<IndexError>("index: ", index, " is out of range for ", what, " ", size, ".");
  }
  return index < 0 ? index + size : index;
}

std::int64_t detail::slice_bound(std::int64_t bound, std::int64_t size, bool backward) {
  const std::int64_t first = backward ? -1 : 0;
  return std::clamp(bound < 0 ? bound + size : bound, first, size + first);
}

Array index(const Array& x, const std::vector<Index>& indices) {
  const std::vector<Index> all = spelled_out(x, indices);
  return x.is_ragged() ? index_batch(x, all) : index_axes(x, 0, all);
}

void assign(const Array& target, const Operand& source) {
  const ValuePtr& value = value_of(target);
  if (is_recorded(*value) ||
      (source.array() != nullptr && is_recorded(*value_of(*source.array())))) {
    fail<TraceError>(
        "assign: under fuse, or with values that a gradient is taken through, nothing can be "
        "written into an array. Build a new one, as with where(condition, new, old).");
  }
  check_real("assign", *value);
  if (value->access != Access::writable) {
    fail<ValueError>("assign: the array of shape ", format_shape(value->shape),
                     " is read-only, or a broadcast view. Write to a copy instead.");
  }
  if (source.array() != nullptr) check_real("assign", *value_of(*source.array()));
  const Value to = flat(*value);
  const Value from = prepared_source(value, source);
  if (element_count(to) == 0) return;
  ++to.buffer->version;
  if (!may_overlap(to, from)) return copy_into(to, from);
  const bool is_itself = to.memory().address() == from.memory().address() &&
                         to.shape == from.shape && to.strides == from.strides;
  if (!is_itself) copy_into(to, copied(from));
}

}  // namespace serrate
