// Index arithmetic, from which gathers and scatters get their ids. The results are int64. It is all
// recorded as ops and reads no size, so it adds no guard to a trace.
#pragma once

#include <optional>

#include "core/scalar.hpp"
#include "ops/internal.hpp"

namespace serrate::detail {

// Wraps a function of ops so that it runs fused even in eager mode. A trace records the ops inside
// it, and no node for the wrapper.
constexpr Primitive inlined(Array (*expand)(const Call&)) {
  return {.name = "index", .role = Role::composite, .infer = nullptr, .expand = expand};
}

inline ValuePtr integer(std::int64_t value) { return scalar_value("index", value, DType::int64); }

// A spec of the axes of `x` from `first` up to `end`. It has all the outer axes of any ragged one.
Array blank_axes(const Array& x, int first, int end);
inline Array whole_blank(const Array& x) { return blank_axes(x, 0, x.ndim()); }
// A spec with these segments, and the axes of `x` after its first `leading` as the trailing shape.
Array blank_batch(const Segments& segments, const Array& x, int leading);
// All elements in row-major order, as a view where it can be.
Tensor as_vector(const Array& x);
// `x` with axes of size 1 at its end, up to `rank`.
Array padded_to_rank(const Array& x, int rank);

// The product of some dense sizes of `x`, as a scalar.
Array size_along(const Array& x, AxisSet axes);
// Each element's index in row-major order.
Array flat_index(const Array& like);

// The next two view `x` as rows, flattening its axes before `end`. An op selects among the rows
// along the axes from `axis` up to `end`. The results have rank `end`, or are scalars.
//
// How many rows there are to select from: a scalar, or one count for each segment.
Array lengths_along(const Array& x, int axis, int end);
// The flat index of the first such row, for each element of the axes before `axis`.
Array starts_along(const Array& x, int axis, int end);

// For each row along one axis of `x`: its position, the axis's length, and the flat index of
// position 0. On a ragged axis, the last two are per segment.
struct AxisLayout {
  AxisLayout(const Array& x, int axis)
      : rows(blank_axes(x, 0, axis + 1)),
        position(positions_along(rows, only(axis))),
        length(call(kCount, {value_of(rows)}, AlongAttrs{only(axis)})),
        start(starts_along(x, axis, axis + 1)) {}

  Array rows;
  Array position;
  Array length;
  Array start;
};

// Bounds-checks indices, and wraps negative ones. One out of range records a fault and gives
// kBadId.
Array checked(Indexer indexer, const Array& ids, const Array& sizes);
// Throws TypeError unless they are integers.
void check_ids(std::string_view op, const Array& ids);

// Validates the axis of an op that runs along exactly one. Those before a Ragged's innermost ragged
// axis are refused.
int single_axis(std::string_view op, const Array& x, std::optional<std::int64_t> axis);

}  // namespace serrate::detail
