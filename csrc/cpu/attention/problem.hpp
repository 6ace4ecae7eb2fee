// The geometry of an attention launch: its problems, and how each is cut into tiles.
//
// A problem is one segment and one group. The heads of a group read the same keys, so its queries
// are numbered together as columns: column c is head c % heads of position c / heads.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/attention/kernels.hpp"
#include "cpu/runtime/isa.hpp"
#include "cpu/segment/segmentation.hpp"
#include "program/attention.hpp"

namespace serrate::detail::cpu::attention {

constexpr std::int64_t round_up(std::int64_t size, std::int64_t step) {
  return divide_up(size, step) * step;
}

inline Range overlap(Range a, Range b) {
  const std::int64_t begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

// The first `size` indices of a range, or all of them.
inline Range front(Range range, std::int64_t size) {
  return {range.begin, std::min(range.end, range.begin + size)};
}

// An input or a result, with a vector for each row and head. Strides are in bytes.
struct Operand {
  Operand() = default;
  Operand(const HeadsOperand& given, std::int64_t elements, std::int64_t size)
      : data(given.memory.buffer != nullptr ? given.memory.address() : nullptr),
        segment_stride(given.segment_stride * size),
        row_stride(given.row_stride * size),
        head_stride(given.head_stride * size),
        width(elements) {}
  // A contiguous one.
  Operand(Memory memory, std::int64_t heads, std::int64_t elements, std::int64_t size)
      : Operand({memory, 0, heads * elements, elements}, elements, size) {}

  std::byte* data = nullptr;
  std::int64_t segment_stride = 0;
  std::int64_t row_stride = 0;
  std::int64_t head_stride = 0;
  std::int64_t width = 0;
  bool streamed = false;  // Whether it is written past the caches.
};

// What all the problems of a launch share. Tiles are counted from a segment's start, and their size
// decides the order of sums, so it depends only on the instruction set and the dtype.
struct Tiling {
  // Whole register tiles along both axes, and few enough scores to share L1 with an operand.
  static constexpr std::int64_t kLeastColumns = 48;
  static constexpr std::int64_t kScores = 4608;
  static constexpr std::int64_t kChunkTiles = 16;

  explicit Tiling(const AttentionLaunch& given)
      : launch(given),
        gemm(*kernels().matmul[static_cast<int>(given.dtype)]),
        heads(given.heads / given.groups),
        columns(round_up(kLeastColumns, gemm.tile_columns)),
        keys(kScores / columns),
        chunk_keys(kChunkTiles * keys) {}

  std::int64_t padded(std::int64_t size) const { return (size + gemm.lanes - 1) & -gemm.lanes; }

  const AttentionLaunch& launch;
  const MatmulKernels& gemm;
  std::int64_t heads;    // In a group.
  std::int64_t columns;  // In a tile.
  std::int64_t keys;     //
  std::int64_t chunk_keys;
};

class Problem {
 public:
  Problem(const Tiling& tiling, std::int64_t segment_index, std::int64_t group_index)
      : segment(segment_index),
        group(group_index),
        heads(tiling.heads),
        keys(length_of(tiling.launch.keys, segment)),
        columns(length_of(tiling.launch.queries, segment) * heads),
        tiling_(&tiling),
        first_query_(start_of(tiling.launch.queries, segment)),
        first_key_(start_of(tiling.launch.keys, segment)) {
    const std::int64_t shift = keys - length_of(tiling.launch.queries, segment);
    window_ = {shift - tiling.launch.left, shift + tiling.launch.right + 1};
  }

  Problem(const Tiling& tiling, std::int64_t index)
      : Problem(tiling, index / tiling.launch.groups, index % tiling.launch.groups) {}

  Problem next() const {
    if (group + 1 == tiling_->launch.groups) return {*tiling_, segment + 1, 0};
    Problem sibling = *this;
    ++sibling.group;
    return sibling;
  }

  // Most groups have one head, and a division costs as much as a short segment's softmax.
  std::int64_t position_of(std::int64_t column) const {
    return heads == 1 ? column : column / heads;
  }

  // With so few columns that most lanes would be idle, scores are dot products along the lanes.
  bool is_narrow() const { return columns <= std::min<std::int64_t>(tiling_->gemm.lanes / 2, 4); }

  // The keys that any of these columns sees.
  Range keys_seen_by(Range some) const {
    if (window_.size() <= 0 || some.size() <= 0) return {};
    return overlap({0, keys}, {position_of(some.begin) + window_.begin,
                               position_of(some.end - 1) + window_.end});
  }

  // The columns that see a key, which may lie outside the segment.
  Range columns_seeing(std::int64_t key) const {
    return {(key - window_.end + 1) * heads, (key - window_.begin + 1) * heads};
  }

  // For a tile whose corner is at this key and column.
  Band band(std::int64_t key, std::int64_t column) const {
    const Range seeing = columns_seeing(key);
    return {seeing.begin - column, seeing.end - column, heads};
  }

  bool all_visible(Range some_keys, Range some_columns) const {
    return columns_seeing(some_keys.end - 1).begin <= some_columns.begin &&
           columns_seeing(some_keys.begin).end >= some_columns.end;
  }

  HeadRows query_rows(const Operand& operand, Range some) const {
    const std::int64_t position = position_of(some.begin);
    HeadRows rows = rows_at(operand, first_query_ + position, group * heads, some.size());
    rows.heads = heads;
    rows.first = some.begin - position * heads;
    return rows;
  }

  // How many columns the problems before this one have.
  std::int64_t columns_before() const {
    return first_query_ * tiling_->launch.heads + group * columns;
  }

  HeadRows key_rows(const Operand& operand, Range some) const {
    return rows_at(operand, first_key_ + some.begin, group, some.size());
  }

  std::int64_t segment;
  std::int64_t group;
  std::int64_t heads;
  std::int64_t keys;
  std::int64_t columns;

 private:
  HeadRows rows_at(const Operand& operand, std::int64_t row, std::int64_t head,
                   std::int64_t count) const {
    const std::int64_t offset =
        segment * operand.segment_stride + row * operand.row_stride + head * operand.head_stride;
    return {operand.data + offset, operand.row_stride, operand.head_stride, 1, 0, count,
            operand.width};
  }

  const Tiling* tiling_;
  std::int64_t first_query_;
  std::int64_t first_key_;
  Range window_;  // The keys that position 0 sees, which may lie outside the segment.
};

}  // namespace serrate::detail::cpu::attention
