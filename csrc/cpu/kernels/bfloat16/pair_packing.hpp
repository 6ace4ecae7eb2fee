// Packing for the instructions that multiply bfloat16 in pairs. A pair is two neighbours along the
// depth in one 32-bit lane, the earlier in the low half. In pairs, the layouts are those of
// gemm_packing.hpp.
//
// The depth is padded with zeros to a multiple of kPairedDepthUnit, in both operands. Nothing
// outside the source is read.
#pragma once

#include "cpu/kernels/gemm_packing.hpp"
#include "cpu/simd/bfloat16_dot.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {

using Pair = uint32_t;

// An operand as lines along the depth: the rows of `a`, or the columns of `b`. It reads as zeros
// past either end.
struct PairSource {
  static constexpr int kSide = kLanes<Pair>;

  const uint16_t* data;
  int64_t line_stride;
  int64_t depth_stride;
  int64_t lines;
  int64_t depth;

  SERRATE_INLINE int64_t padded_pairs() const {
    return ((depth + kPairedDepthUnit - 1) & -kPairedDepthUnit) / 2;
  }

  // Consecutive pairs of one line. The depth must be contiguous.
  SERRATE_INLINE Vec<Pair> along(int64_t line, int64_t pair) const {
    const int64_t left = depth - 2 * pair;
    if (line >= lines || left <= 0) return Vec<Pair>{};
    const uint16_t* first = data + line * line_stride + 2 * pair;
    return bit_cast<Vec<Pair>>(left >= kLanes<uint16_t> ? load(first) : load_halves(first, left));
  }

  // One pair of consecutive lines.
  SERRATE_INLINE Vec<Pair> across(int64_t line, int64_t pair) const {
    return high_halves(line, 2 * pair) >> 16 | high_halves(line, 2 * pair + 1);
  }

  SERRATE_INLINE Vec<Pair> high_halves(int64_t line, int64_t at) const {
    if (at >= depth) return Vec<Pair>{};
    const uint16_t* first = data + line * line_stride + at * depth_stride;
    const auto* elements = reinterpret_cast<const BFloat16*>(first);
    if (line_stride != 1) return to_bits(gather_widened(elements, line_stride, lines - line));
    if (lines - line >= kSide) return to_bits(load_widened(elements));
    const Vec<uint16_t> halves = load_halves(first, lines - line);
    return to_bits(load_widened(reinterpret_cast<const BFloat16*>(&halves)));
  }
};

// Writes the transpose of the vectors `source(0)`, `source(1)` and so on, up to `count` of its
// rows.
template <class Source>
SERRATE_INLINE void store_transposed(Pair* to, int64_t stride, int64_t count, Source source) {
  Vec<Pair> square[PairSource::kSide];
#pragma GCC unroll 16
  for (int i = 0; i < PairSource::kSide; ++i) square[i] = source(i);
  transpose_lanes(square);
#pragma GCC unroll 16
  for (int i = 0; i < PairSource::kSide; ++i) {
    if (i < count) store(to + i * stride, square[i]);
  }
}

inline void pack_pairs_of_a(std::byte* to_bytes, PanelStrides to_strides, const Matrix& a,
                            int64_t rows, int64_t depth) {
  constexpr int kSide = PairSource::kSide;
  const PairSource from{as<uint16_t>(a.data), a.strides.row, a.strides.column, rows, depth};
  const int64_t pairs = from.padded_pairs();
  Pair* to = as<Pair>(to_bytes);
  if (from.depth_stride == 1) {
    for (int64_t row = 0; row < rows; ++row, to += to_strides.row) {
      for (int64_t pair = 0; pair < pairs; pair += kSide) store(to + pair, from.along(row, pair));
    }
    return;
  }
  for (int64_t pair = 0; pair < pairs; pair += kSide) {
    for (int64_t row = 0; row < rows; row += kSide) {
      store_transposed(to + row * to_strides.row + pair, to_strides.row, rows - row,
                       [&](int i) { return from.across(row, pair + i); });
    }
  }
}

// Packs the first `pairs` pairs of a row-major `b`, in `columns` that make whole panels.
inline void interleave_rows(Pair* to, PanelStrides to_strides, const uint16_t* from, int64_t stride,
                            int64_t pairs, int64_t columns) {
  // Each row is a new stream, too short for the hardware prefetcher.
  constexpr int64_t kPairsAhead = 2;
  constexpr int kCount = kLanes<uint16_t>;
  constexpr std::make_integer_sequence<int, kCount> kAll;
  const int64_t width = to_strides.row;
  for (int64_t pair = 0; pair < pairs; ++pair, from += 2 * stride, to += width) {
    const uint16_t* ahead = pair + kPairsAhead < pairs ? from + 2 * kPairsAhead * stride : from;
    Pair* panel = to;
    for (int64_t first = 0; first < columns; first += width, panel += to_strides.panel) {
      for (int64_t at = 0; at < width; at += kCount) {
        __builtin_prefetch(ahead + first + at);
        __builtin_prefetch(ahead + stride + first + at);
        const Vec<uint16_t> low = load(from + first + at);
        const Vec<uint16_t> high = load(from + stride + first + at);
        auto* halves = reinterpret_cast<uint16_t*>(panel + at);
        store(halves, shuffle<Interleaved<kCount, kCount, 0>>(low, high, kAll));
        store(halves + kCount, shuffle<Interleaved<kCount, kCount, 1>>(low, high, kAll));
      }
    }
  }
}

// `to_strides.row` is also the width of a panel.
inline void pack_pairs_of_b(std::byte* to_bytes, PanelStrides to_strides, const Matrix& b,
                            int64_t depth, int64_t columns) {
  constexpr int kSide = PairSource::kSide;
  const PairSource from{as<uint16_t>(b.data), b.strides.column, b.strides.row, columns, depth};
  const int64_t pairs = from.padded_pairs();
  const int64_t width = to_strides.row;
  const auto for_vectors = [&](int64_t pair, int64_t begin, auto write) {
    Pair* panel = as<Pair>(to_bytes) + pair * width + begin / width * to_strides.panel;
    for (int64_t first = begin; first < columns; first += width, panel += to_strides.panel) {
      const int64_t count = smaller(width, columns - first);
      for (int64_t at = 0; at < count; at += kSide) write(panel + at, first + at);
    }
  };
  if (from.depth_stride == 1) {
    for_vectors(0, 0, [&](Pair* to, int64_t column) {
      for (int64_t pair = 0; pair < pairs; pair += kSide) {
        store_transposed(to + pair * width, width, kSide,
                         [&](int i) { return from.along(column + i, pair); });
      }
    });
    return;
  }
  const int64_t whole = from.line_stride == 1 ? columns & -width : 0;
  interleave_rows(as<Pair>(to_bytes), to_strides, from.data, from.depth_stride, depth / 2, whole);
  for (int64_t pair = whole == columns ? depth / 2 : 0; pair < pairs; ++pair) {
    for_vectors(pair, pair < depth / 2 ? whole : 0,
                [&](Pair* to, int64_t column) { store(to, from.across(column, pair)); });
  }
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
