// What the ops build on one another with. None of it reads a size, so none of it makes a guard.
#pragma once

#include <span>
#include <string_view>

#include "graph/graph.hpp"
#include "graph/primitives.hpp"
#include "program/op.hpp"
#include "serrate/array.hpp"
#include "serrate/packing.hpp"
#include "serrate/reductions.hpp"
#include "serrate/views.hpp"

namespace serrate::detail {

inline Array call(const Primitive& op, const Inputs& inputs, const Attrs& attrs = {}) {
  return Array(apply(op, inputs, attrs));
}

// Attributes that several primitives share.

struct AxisAttrs {
  int axis;
  SERRATE_ATTRS(axis)
};

struct AxesAttrs {
  AxisSet axes;
  SERRATE_ATTRS(axes)
};

struct SideAttrs {
  Side side;
  SERRATE_ATTRS(side)
};

struct DeviceAttrs {
  Framework framework;
  int index;
  Device device() const { return {framework, index}; }
  SERRATE_ATTRS(framework, index)
};

// Each element's index along these axes of `like`, in row-major order.
inline Array positions_along(const Array& like, AxisSet axes) {
  return call(kPosition, {value_of(like)}, AlongAttrs{axes});
}

// The `infer` of a primitive whose result is like its first input.
Value infer_like_input(const Call& call);

Array elementwise(Op op, std::span<const Operand> operands);

// `x` in `dtype`: itself if it has that dtype.
Array converted(const Array& x, DType dtype);
// `x`, which has no elements, as if it were made from no numbers and no dtype.
Array untyped(const Array& x);
// `result`, whose elements are picked or copied from `source`, and untyped if that is.
Array typed_as(const Array& result, const Array& source);
// float32 for integers and bool, else the dtype itself.
constexpr DType real_dtype(DType dtype) { return is_float(dtype) ? dtype : DType::float32; }

// What sums and products of a dtype are, by default.
constexpr DType total_dtype(DType dtype) {
  return is_float(dtype) ? dtype : is_unsigned_integer(dtype) ? DType::uint64 : DType::int64;
}
// `x` cut to `dtype`, in the type that that is accumulated in.
Array in_accumulator(const Array& x, DType dtype);
// A reduction's result in `dtype`. Fused ops that read a half type's get it unrounded.
Array from_accumulator(const Array& total, DType dtype);

// A spec to take a shape from. It has no memory, so it must never reach a user.
Array blank(std::string_view op, const Shape& shape, DType dtype, Device device);
// The same, with the shape of `like`.
Array blank_on(const Array& like, Device device);
// A spec of shape (B, kRagged).
Array blank_rows(const Segments& segments);

AxisSet checked_axes(std::string_view op, const Axes& axes, std::int64_t rank);
Array insert_axes(const Array& x, AxisSet axes);
Array remove_axes(const Array& x, AxisSet axes);
// A read-only view of `x` with the shape of `like`.
Tensor broadcast_view(const Tensor& x, const Array& like);
// Views with one element, and a slice, of a dense axis.
Array selected(const Array& x, int axis, std::int64_t place);
Array sliced(const Array& x, int axis, const Slice& slice);
// A view of the segments start:stop, as Python slices.
Ragged slice_batch(const Ragged& x, std::int64_t start, std::int64_t stop);

// Throws ValueError unless `values` has one row for each row of `segments`.
void check_rows(std::string_view op, const Value& values, const SegmentTable& segments);
// Calls a primitive that gives a `verdict`. A trace holds only for as long as that is true.
void guard_verdict(const Primitive& op, const Inputs& inputs, const Attrs& attrs);

// The start of a view of `x`: the same value, less any mark of a trace.
Value view_of(const Value& x);

// An index from 0, or IndexError. `what` goes before the size in the message.
std::int64_t checked_index(std::int64_t index, std::int64_t size, std::string_view what);
// A bound of Python's start:stop:step on an axis of this size.
std::int64_t slice_bound(std::int64_t bound, std::int64_t size, bool backward);

// `target = source` for an operator such as +=. Unlike `assign`, traces and tapes can follow it.
void update(std::string_view op, const Array& target, const Array& source);

// `x` on the CPU in row-major order, with real values. It shares memory if it can.
Tensor on_host(std::string_view op, const Array& x);

}  // namespace serrate::detail
