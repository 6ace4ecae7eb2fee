// Checks, formats and does arithmetic on shapes and axes.
#include "core/shape.hpp"

#include <algorithm>

#include "core/message.hpp"

namespace serrate::detail {

std::string format_shape(std::span<const std::int64_t> shape) {
  std::string text = "(";
  for (const std::int64_t size : shape) {
    if (text.size() > 1) text += ", ";
    text += size == kRagged ? "None" : size == kUnknown ? "?" : std::to_string(size);
  }
  return text + (shape.size() == 1 ? ",)" : ")");
}

std::string format_axes(AxisSet axes) {
  Dims list;
  for (int axis = 0; axis < kMaxRank; ++axis) {
    if (has(axes, axis)) list.push_back(axis);
  }
  return list.size() == 1 ? message("axis ", list[0]) : "axes " + format_shape(list);
}

void check_rank(std::string_view op, std::int64_t rank) {
  if (rank > kMaxRank) {
    fail<ValueError>(op, ": the rank can be at most ", kMaxRank, ", got ", rank, ".");
  }
}

void check_part_count(std::string_view op, std::int64_t count, std::int64_t least) {
  constexpr std::int64_t kMostParts = 1 << 24;
  if (count < least || count > kMostParts) {
    fail<ValueError>(op, ": the number of parts must be from ", least, " to ", kMostParts, ", got ",
                     count, ".");
  }
}

Dims checked_shape(std::string_view op, const Shape& shape) {
  check_rank(op, std::ssize(shape));
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (size < 0) fail<ValueError>(op, ": sizes must not be negative, got ", size, ".");
    // Skipping zeros keeps the strides of an empty tensor in range too.
    if (size > 0 && __builtin_mul_overflow(count, size, &count)) {
      fail<ValueError>(op, ": shape ", format_shape(shape), " has more than 2**63 elements.");
    }
  }
  return {shape.begin(), shape.end()};
}

std::int64_t product(std::span<const std::int64_t> sizes) {
  if (std::ranges::find(sizes, 0) != sizes.end()) return 0;
  std::int64_t count = 1;
  for (const std::int64_t size : sizes) {
    if (size == kUnknown) return kUnknown;
    if (__builtin_mul_overflow(count, size, &count)) {
      fail<ValueError>("shape ", format_shape(sizes), " has more than 2**63 elements.");
    }
  }
  return count;
}

Dims row_major(const Dims& shape) {
  Dims strides(shape.size(), 0);
  std::uint64_t stride = 1;  // It wraps only for a shape that cannot be allocated.
  for (auto axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    strides[axis] = static_cast<std::int64_t>(stride);
    if (shape[axis] == kRagged) break;
    stride *= std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

int checked_axis(std::string_view op, std::int64_t axis, std::int64_t rank) {
  if (axis < -rank || axis >= rank) {
    fail<AxisError>(op, ": axis ", axis, " is out of range for rank ", rank, ".");
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

AxisSet checked_axes(std::string_view op, const Shape& axes, std::int64_t rank) {
  AxisSet set = 0;
  for (const std::int64_t given : axes) {
    const int axis = checked_axis(op, given, rank);
    if (has(set, axis)) fail<ValueError>(op, ": axis ", axis, " is given twice.");
    set |= only(axis);
  }
  return set;
}

Dims keepdims_shape(Dims shape, AxisSet axes) {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (has(axes, axis)) shape[axis] = 1;
  }
  return shape;
}

Dims squeezed(const Dims& shape, AxisSet axes) {
  Dims rest;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (!has(axes, axis)) rest.push_back(shape[axis]);
  }
  return rest;
}

}  // namespace serrate::detail
