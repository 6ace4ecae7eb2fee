// Views of one element, or of a slice, along a dense axis.
#include <algorithm>

#include "core/message.hpp"
#include "ops/internal.hpp"

namespace serrate {

using namespace detail;

namespace {

struct SelectAttrs {
  int axis;
  std::int64_t index;
  SERRATE_ATTRS(axis, index)
};

// (x), SelectAttrs.
constexpr Primitive kSelect{
    .name = "index",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          Value view = view_of(call.input(0));
          const auto [axis, index] = call.attrs.as<SelectAttrs>();
          const std::int64_t size = view.shape[axis];
          if (size != kUnknown) {
            view.offset += checked_index(index, size, "an axis of size") * view.strides[axis];
          }
          view.shape.erase(axis);
          view.strides.erase(axis);
          return view;
        },
};

struct SliceAttrs {
  int axis;
  std::int64_t start;
  std::int64_t stop;
  std::int64_t step;
  SERRATE_ATTRS(axis, start, stop, step)
};

// (x), SliceAttrs.
constexpr Primitive kSlice{
    .name = "slice",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          Value view = view_of(call.input(0));
          const auto slice = call.attrs.as<SliceAttrs>();
          const int axis = slice.axis;
          std::int64_t& size = view.shape[axis];
          if (size == kUnknown) return view;
          const std::int64_t step = slice.step;
          const std::int64_t start = slice_bound(slice.start, size, step < 0);
          const std::int64_t stop = slice_bound(slice.stop, size, step < 0);
          const std::int64_t span = step < 0 ? start - stop : stop - start;
          size = span > 0 ? (span - 1) / std::abs(step) + 1 : 0;
          if (size > 0) view.offset += start * view.strides[axis];
          if (size > 1) view.strides[axis] *= step;
          return view;
        },
};

}  // namespace

std::int64_t detail::checked_index(std::int64_t index, std::int64_t size, std::string_view what) {
  if (index < -size || index >= size) {
    fail<IndexError>("index: ", index, index == kLargest ? " or more" : "", " is out of range for ",
                     what, " ", size, ".");
  }
  return index < 0 ? index + size : index;
}

std::int64_t detail::slice_bound(std::int64_t bound, std::int64_t size, bool backward) {
  const std::int64_t first = backward ? -1 : 0;
  return std::clamp(bound < 0 ? bound + size : bound, first, size + first);
}

Array detail::selected(const Array& x, int axis, std::int64_t position) {
  return call(kSelect, {value_of(x)}, SelectAttrs{axis, position});
}

Array detail::sliced(const Array& x, int axis, const Slice& slice) {
  const bool backward = slice.step < 0;
  return call(kSlice, {value_of(x)},
              SliceAttrs{axis, slice.start.value_or(backward ? kLargest : 0),
                         slice.stop.value_or(backward ? -kLargest : kLargest),
                         std::max(slice.step, -kLargest)});
}

}  // namespace serrate
