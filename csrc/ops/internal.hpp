// Helpers that the ops share. None of them reads a size, so none adds a guard to a trace.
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
// `x`, which has no elements, marked as `Value::untyped`.
Array untyped(const Array& x);
// Passes the `untyped` mark from `source` to `result`, whose elements are selected or copied from
// it.
Array typed_as(const Array& result, const Array& source);
// float32 for integers and bool, else the dtype itself.
constexpr DType real_dtype(DType dtype) { return is_float(dtype) ? dtype : DType::float32; }

// The default dtype of a sum or product.
constexpr DType total_dtype(DType dtype) {
  return is_float(dtype) ? dtype : is_unsigned_integer(dtype) ? DType::uint64 : DType::int64;
}
// `x` converted to `dtype`, and then to that dtype's accumulator type.
Array in_accumulator(const Array& x, DType dtype);
// Converts a reduction's result to `dtype`. For a half type, fused consumers still read the
// unrounded float32.
Array from_accumulator(const Array& total, DType dtype);

// A "blank" is a spec used only for its shape, as the `like` input of an op. It has no memory, so
// it must never be returned to a user.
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
Array selected(const Array& x, int axis, std::int64_t position);
Array sliced(const Array& x, int axis, const Slice& slice);
// Views of one segment, and of the segments start:stop, as Python indexes.
Array segment_at(const Ragged& x, std::int64_t index);
Ragged slice_batch(const Ragged& x, std::int64_t start, std::int64_t stop);

// A Tensor itself, or all rows of a batch.
inline Tensor rows_of(const Array& x) {
  return x.is_ragged() ? Ragged(x).flat_values() : Tensor(x);
}
// The reverse: `rows` with the segments of `like`, if it has any.
inline Array with_rows(const Array& like, const Array& rows) {
  return like.is_ragged() ? Ragged(like).with_flat_values(rows) : rows;
}
inline int first_trailing_axis(const Array& x) { return value_of(x)->first_trailing_axis(); }
inline bool is_ragged_axis(const Array& x, int axis) { return value_of(x)->shape[axis] == kRagged; }

// Throws ValueError unless `values` has one row for each row of `segments`.
void check_rows(std::string_view op, const Value& values, const SegmentTable& segments);
// Under a trace, records a primitive that returns a `verdict`, and makes it a guard.
void guard_verdict(const Primitive& op, const Inputs& inputs, const Attrs& attrs);

// A copy of `x` to turn into a view. It shares the buffer, and is not a stand-in.
Value view_of(const Value& x);

// Wraps a negative index, or throws IndexError. `what` goes before the size in the message.
std::int64_t checked_index(std::int64_t index, std::int64_t size, std::string_view what);
// Wraps and clamps a slice's start or stop as Python does, on an axis of this size.
std::int64_t slice_bound(std::int64_t bound, std::int64_t size, bool backward);

// `target = source` for an operator such as +=. Unlike `assign`, traces and tapes can follow it.
void update(std::string_view op, const Array& target, const Array& source);
// `target = op(target, other)` with no array in between. If that is not safe, it does nothing and
// returns false.
bool try_update(Op op, const Array& target, const Operand& other);

// `x` on the CPU in row-major order, with real values. It shares memory if it can.
Tensor on_host(std::string_view op, const Array& x);

}  // namespace serrate::detail
