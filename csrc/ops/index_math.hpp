// Arithmetic on where elements are. The results are int64, and nothing here reads a size.
#pragma once

#include <optional>

#include "core/scalar.hpp"
#include "ops/internal.hpp"

namespace serrate::detail {

// A composite that is no node of a graph. It only makes `expand` run fused outside one too.
constexpr Primitive inlined(Array (*expand)(const Call&)) {
  return {.name = "index", .role = Role::composite, .infer = nullptr, .expand = expand};
}

inline ValuePtr integer(std::int64_t value) { return scalar_value("index", value, DType::int64); }

// A spec of the axes of `x` from `first` up to `end`. It is ragged if it has the first two.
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

// These two count in the rows that the axes of `x` before `end` number, and have rank `end`. The
// axes from `axis` up to `end` are the ones along which rows are picked.
// How many rows there are to pick from: a scalar, or one for each segment.
Array lengths_along(const Array& x, int axis, int end);
// The first of them, for each element of the axes before `axis`.
Array starts_along(const Array& x, int axis, int end);

// Where rows lie along an axis of `x`.
struct Line {
  Line(const Array& x, int axis)
      : rows(blank_axes(x, 0, axis + 1)),
        place(positions_along(rows, only(axis))),
        length(call(kCount, {value_of(rows)}, AlongAttrs{only(axis)})),
        start(starts_along(x, axis, axis + 1)) {}

  Array rows;
  Array place;
  Array length;
  Array start;
};

// Indices from 0, or kBadId after a fault.
Array checked(Indexer indexer, const Array& ids, const Array& sizes);
// Throws TypeError unless they are integers.
void check_ids(std::string_view op, const Array& ids);

// The axis of an op that runs along one, which is never a Ragged's batch axis.
int single_axis(std::string_view op, const Array& x, std::optional<std::int64_t> axis);

}  // namespace serrate::detail
