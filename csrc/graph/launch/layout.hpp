// Maps a step's N-dimensional domain onto the three dimensions of the segment family.
//
// The reduced axes become a segment's rows. The other axes before the last reduced one number the
// segments, and those after it are the columns. So summing a dense (a, b, c) over axis 1 launches a
// segments of b rows of c columns. "Before" and "after" are meant in the step's AxisOrder. A run of
// ragged axes counts as one, so an engine sees a single segment table at any depth.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <optional>

#include "graph/launch/axis_order.hpp"
#include "graph/memory.hpp"
#include "graph/passes/fuse.hpp"

namespace serrate::detail {

// The single stride of the axes from `begin` up to `end` if they can be flattened into one.
inline std::optional<std::int64_t> merged_stride(const Value& value, int begin, int end) {
  std::int64_t stride = 1;
  std::int64_t inner = 1;
  for (int axis = end - 1; axis >= begin; --axis) {
    if (value.shape[axis] == 1) continue;
    if (inner == 1) stride = value.strides[axis];
    if (value.strides[axis] != stride * inner) return std::nullopt;
    inner *= value.shape[axis];
  }
  return stride;
}

// Assigns each axis of the domain to one of three parts, and describes operands in those terms.
class SegmentLayout {
 public:
  SegmentLayout(const Value& domain, AxisSet axes, const AxisOrder& order)
      : domain_(domain),
        sizes_(domain.shape),
        axes_(axes),
        first_axis_(std::countr_zero(static_cast<std::uint64_t>(axes))),
        has_segment_table_(first_axis_ > 0 && first_axis_ <= domain.ragged_axes()) {
    if (domain.is_ragged()) {  // Rows, and segments, are indexed across the whole batch.
      std::fill_n(sizes_.begin(), domain.ragged_axes(), 1);
      sizes_[domain.ragged_axes()] = domain.segments->total;
      if (has_segment_table_) sizes_[first_axis_ - 1] = domain.segments.of_axis(first_axis_)->count;
    }
    AxisSet to_come = axes;
    for (int i = 0; i < domain.rank(); ++i) {
      const int axis = order.empty() ? i : order[i];
      to_come &= ~only(axis);
      const bool outer = has_segment_table_ ? axis < first_axis_ : axes == 0 || to_come != 0;
      parts_[has(axes, axis) ? kRows : outer ? kSegments : kColumns].push_back(axis);
    }
  }

  // Whether the segments are a Ragged's own, rather than all of one length.
  bool has_segment_table() const { return has_segment_table_; }
  // The first that is reduced.
  int first_axis() const { return first_axis_; }
  std::int64_t count() const { return size_of_part(kSegments); }
  std::int64_t length() const { return has_segment_table_ ? 0 : size_of_part(kRows); }
  std::int64_t width() const { return size_of_part(kColumns); }

  // How many rows each row of a Ragged becomes, when trailing axes are reduced with it.
  std::int64_t rows_per_row() const {
    std::int64_t factor = 1;
    for (const int axis : parts_[kRows]) factor *= axis <= domain_.ragged_axes() ? 1 : sizes_[axis];
    return factor;
  }

  // Whether an operand with no value for each row still changes along the reduced axes.
  bool splits_rows(const Value& value) const {
    return value.ragged_axes() < domain_.ragged_axes() &&
           varies(aligned(value, Extent::full), kRows);
  }

  // Describes a value as an input of the launch, copying it if its strides require. `holder`
  // receives the buffer, to keep it alive until the launch.
  SegmentOperand operand(const Value& value, Extent extent, bool may_stride,
                         BufferPtr& holder) const {
    const Aligned view = aligned(value, extent);
    const bool rows = extent == Extent::full && varies(view, kRows);
    const bool segments = parts_[kSegments].empty() ? rows : varies(view, kSegments);
    const Part heads = rows && segments ? head_axes(view) : Part{};
    const bool columns = heads.empty() && (width() == 1 || varies(view, kColumns));

    Value matrix;
    matrix.dtype = value.dtype;
    matrix.device = value.device;
    matrix.buffer = value.buffer;
    matrix.offset = value.offset;
    const std::array included = {segments && !(has_segment_table_ && rows), rows, columns};
    for (const int part : {kSegments, kRows, kColumns}) {
      for (const int axis : included[part] ? parts_[part] : part == kColumns ? heads : Part{}) {
        matrix.shape.push_back(sizes_[axis]);
        matrix.strides.push_back(view.strides[axis]);
      }
    }
    const Along along = rows       ? (segments ? Along::row : Along::position)
                        : segments ? Along::segment
                                   : Along::nothing;
    SegmentOperand result = {{}, along, columns, size_of_axes(heads)};
    if (may_stride && result.is_plain_rows() && !is_row_major(matrix)) set_strides(result, matrix);
    if (!result.strides && !is_row_major(matrix)) matrix = copied(matrix);
    result.memory = matrix.memory();
    holder = std::move(matrix.buffer);
    return result;
  }

  // Whether the reduced axes are the last ones, and none is among the first `leading`.
  bool reduces_within(int leading) const {
    const AxisSet first = axes_ & -axes_;
    return first >= only(leading) && axes_ + first == only(domain_.rank());
  }

  int reduced_axes() const { return static_cast<int>(parts_[kRows].size()); }

  // How many segments each element of the first `leading` axes has.
  std::int64_t segments_after(int leading) const {
    std::int64_t count = 1;
    for (const int axis : parts_[kSegments]) count *= axis < leading ? 1 : sizes_[axis];
    return count;
  }

  // The strides of a full-size output, which is stored in the order of the parts.
  Dims output_strides() const {
    Dims strides(sizes_.size(), 0);
    std::int64_t stride = 1;
    for (const int part : {kColumns, kRows, kSegments}) {
      for (auto i = std::ssize(parts_[part]) - 1; i >= 0; --i) {
        const int axis = parts_[part][i];
        if (axis < domain_.ragged_axes()) continue;
        strides[axis] = stride;
        stride *= std::max<std::int64_t>(sizes_[axis], 1);
      }
    }
    return strides;
  }

 private:
  using Part = SmallVector<int, 6>;
  static constexpr int kSegments = 0;
  static constexpr int kRows = 1;
  static constexpr int kColumns = 2;

  // An operand seen along the axes of the domain.
  struct Aligned {
    Dims strides;
    AxisSet spans = 0;  // The axes on which it has the domain's size, without being broadcast.
  };

  Aligned aligned(const Value& value, Extent extent) const {
    Aligned view{.strides = Dims(sizes_.size(), 0)};
    int own = value.rank();
    for (int axis = domain_.rank() - 1; axis >= 0 && own > 0; --axis) {
      if (extent == Extent::squeezed && has(axes_, axis)) continue;
      if (value.shape[--own] != domain_.shape[axis]) continue;
      view.strides[axis] = value.strides[own];
      const bool of_batch = own < value.first_trailing_axis();
      if (of_batch || value.strides[own] != 0 || value.shape[own] == 1) view.spans |= only(axis);
    }
    return view;
  }

  // Whether an operand changes along a part, rather than being broadcast. If the part has size 1
  // either answer is correct, so this gives the one for a larger size, and a GPU reuses its kernel.
  bool varies(const Aligned& view, int part) const {
    bool spans_all = true;
    bool all_ones = true;
    for (const int axis : parts_[part]) {
      const bool is_one = domain_.shape[axis] == 1;
      if (has(view.spans, axis) && !is_one) return true;
      spans_all = spans_all && has(view.spans, axis);
      all_ones = all_ones && is_one;
    }
    return all_ones && spans_all;
  }

  // The leading column axes, if the operand varies along only those, as one value per attention
  // head does, and the sizes suit SegmentOperand::heads. Otherwise empty.
  Part head_axes(const Aligned& view) const {
    Part heads = parts_[kColumns];
    while (!heads.empty() && (!has(view.spans, heads.back()) || sizes_[heads.back()] == 1)) {
      heads.erase(heads.size() - 1);
    }
    const std::int64_t all = width();
    if (heads.empty() || all == 0 || all > kMaxHeadedWidth) return {};
    const std::int64_t each = all / size_of_axes(heads);
    return each > 1 && each % std::min<std::int64_t>(all & -all, 8) == 0 ? heads : Part{};
  }

  // Gives an operand its strides as a 2-D matrix, unless it must be copied to be one.
  void set_strides(SegmentOperand& operand, const Value& matrix) const {
    constexpr std::int64_t kLeastRunElements = 32;  // Each run costs a call.
    const int split = matrix.rank() - static_cast<int>(parts_[kColumns].size());
    const auto column = merged_stride(matrix, split, matrix.rank());
    if (!column) return;
    int first = 0;  // The first axis within a run.
    auto row = merged_stride(matrix, first, split);
    while (!row) row = merged_stride(matrix, ++first, split);
    if (first > 0) {
      const auto stride = merged_stride(matrix, 0, first);
      const std::int64_t rows = product(std::span(matrix.shape).first(split).subspan(first));
      if (matrix.device != serrate::cpu() || !stride || rows * width() < kLeastRunElements) return;
      if (std::abs(*stride) < std::abs(*row)) return;  // A copy transposes faster, in blocks.
      operand.runs = {rows, *stride};
    }
    operand.strides = {*row, *column};
  }

  std::int64_t size_of_axes(const Part& axes) const {
    Dims sizes;
    for (const int axis : axes) sizes.push_back(sizes_[axis]);
    return product(sizes);
  }
  std::int64_t size_of_part(int part) const { return size_of_axes(parts_[part]); }

  const Value& domain_;
  Dims sizes_;
  AxisSet axes_;
  int first_axis_;
  bool has_segment_table_;
  std::array<Part, 3> parts_;
};

}  // namespace serrate::detail
