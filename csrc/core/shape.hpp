// Shapes, strides and sets of axes. A size may be kRagged, or kUnknown while tracing.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>

#include "core/small_vector.hpp"
#include "serrate/array.hpp"

namespace serrate::detail {

using Dims = SmallVector<std::int64_t, 6>;

// While tracing, a size that depends on data. Checks let it pass, and run again once it is known.
inline constexpr std::int64_t kUnknown = -2;
// No size or index is larger, so as a slice's bound it stands for the end.
inline constexpr std::int64_t kLargest = std::numeric_limits<std::int64_t>::max();

// One bit per axis.
using AxisSet = std::int64_t;
inline constexpr AxisSet kBatchAxis = 1;
inline constexpr AxisSet kRaggedAxis = 2;  // Of a batch that has only one.

constexpr AxisSet only(std::int64_t axis) { return AxisSet{1} << axis; }
constexpr AxisSet first_axes(std::int64_t count) { return only(count) - 1; }
constexpr AxisSet axes_between(std::int64_t first, std::int64_t end) {
  return first_axes(end) & ~first_axes(first);
}
constexpr bool has(AxisSet axes, std::int64_t axis) { return (axes & only(axis)) != 0; }

constexpr bool differ(std::int64_t a, std::int64_t b) {
  return a != b && a != kUnknown && b != kUnknown;
}

// As Python prints a shape: "(2, None, 3)".
std::string format_shape(std::span<const std::int64_t> shape);
std::string format_axes(AxisSet axes);

// A user's shape, after refusing negative sizes, too high a rank and too many elements.
Dims checked_shape(std::string_view op, const Shape& shape);
void check_rank(std::string_view op, std::int64_t rank);
// Limits how many arrays an op such as split may return, since their handles alone could exhaust
// memory.
void check_part_count(std::string_view op, std::int64_t count, std::int64_t least);
// The product of the sizes, or kUnknown if any size is. Throws ValueError if the product overflows.
std::int64_t product(std::span<const std::int64_t> sizes);

// Row-major strides. The axes before the innermost ragged one get 0: rows are stored flat, and
// indexed across the whole batch.
Dims row_major(const Dims& shape);

int checked_axis(std::string_view op, std::int64_t axis, std::int64_t rank);
AxisSet checked_axes(std::string_view op, const Shape& axes, std::int64_t rank);

// The shape with these axes set to 1, and with them removed.
Dims keepdims_shape(Dims shape, AxisSet axes);
Dims squeezed(const Dims& shape, AxisSet axes);

}  // namespace serrate::detail
