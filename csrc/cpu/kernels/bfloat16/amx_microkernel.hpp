// The GEMM microkernel on AMX, and its macrokernel.
//
// A register holds a square of 16 by 16 sums or pairs. A tile of the result is 2 by 2 squares, in
// registers 0 to 3. Each step loads two squares of `a` into 4 and 5 and two of `b` into 6 and 7,
// and makes their four products.
//
// Squares are always whole. A sum depends only on its own row and column, so whatever the scratch
// holds past the last of those reaches only sums that are not stored.
#pragma once

#include "cpu/kernels/bfloat16/pair_packing.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {

inline constexpr int64_t kSquareSide = 16;
inline constexpr int64_t kAmxTileSide = 2 * kSquareSide;
static_assert(kPairedDepthUnit == 2 * kSquareSide);

// Where a tile's sums belong, and how many of them there are.
struct TileSums {
  float* data;
  int64_t stride;
  int64_t rows;
  int64_t columns;

  // The part that one of the registers 0 to 3 holds.
  SERRATE_INLINE TileSums square(int index) const {
    const int64_t row = index / 2 * kSquareSide;
    const int64_t column = index % 2 * kSquareSide;
    return {data + row * stride + column, stride, smaller(rows - row, kSquareSide),
            smaller(columns - column, kSquareSide)};
  }

  SERRATE_INLINE bool is_whole() const { return rows == kSquareSide && columns == kSquareSide; }
  SERRATE_INLINE int64_t stride_bytes() const { return stride * int64_t{sizeof(float)}; }
};

// A square at the edge of the result goes through one of these.
struct EdgeSquare {
  alignas(kLineBytes) float sums[kSquareSide * kSquareSide];

  SERRATE_INLINE TileSums like(const TileSums& x) { return {sums, kSquareSide, x.rows, x.columns}; }
};

inline void copy_sums(const TileSums to, const TileSums from) {
  for (int64_t row = 0; row < to.rows; ++row) {
    for (int64_t at = 0; at < to.columns; at += kLanes<float>) {
      const int64_t count = smaller(kLanes<float>, to.columns - at);
      store_up_to(to.data + row * to.stride + at,
                  load_widened(from.data + row * from.stride + at, count), count);
    }
  }
}

template <int kIndex>
SERRATE_INLINE void start_square(const TileSums& tile, bool add, EdgeSquare& edge) {
  if (!add) return zero_tile<kIndex>();
  const TileSums square = tile.square(kIndex);
  if (square.is_whole()) return load_tile<kIndex>(square.data, square.stride_bytes());
  copy_sums(edge.like(square), square);
  load_tile<kIndex>(edge.sums, edge.like(square).stride_bytes());
}

template <int kIndex>
SERRATE_INLINE void finish_square(const TileSums& tile, EdgeSquare& edge) {
  const TileSums square = tile.square(kIndex);
  if (square.is_whole()) return store_tile<kIndex>(square.data, square.stride_bytes());
  store_tile<kIndex>(edge.sums, edge.like(square).stride_bytes());
  copy_sums(square, edge.like(square));
}

// kTall and kWide say whether the tile has a second row and a second column of squares.
template <bool kTall, bool kWide>
void amx_microkernel(const GemmBlock& block, const Pair* a, const Pair* b, const TileSums& tile,
                     PrefetchStream& next_a, PrefetchStream& next_b) {
  constexpr int64_t kBStride = kAmxTileSide * sizeof(Pair);
  const int64_t a_stride = block.a.strides.row * int64_t{sizeof(Pair)};
  const Pair* lower_a = a + kSquareSide * block.a.strides.row;
  EdgeSquare edge;
  start_square<0>(tile, block.add, edge);
  if constexpr (kWide) start_square<1>(tile, block.add, edge);
  if constexpr (kTall) start_square<2>(tile, block.add, edge);
  if constexpr (kTall && kWide) start_square<3>(tile, block.add, edge);
  for (int64_t pair = 0; 2 * pair < block.depth; pair += kSquareSide) {
    load_tile<4>(a + pair, a_stride);
    stream_tile<6>(b + pair * kAmxTileSide, kBStride);
    add_tile_product<0, 4, 6>();
    if constexpr (kWide) {
      stream_tile<7>(b + pair * kAmxTileSide + kSquareSide, kBStride);
      add_tile_product<1, 4, 7>();
    }
    if constexpr (kTall) {
      load_tile<5>(lower_a + pair, a_stride);
      add_tile_product<2, 5, 6>();
    }
    if constexpr (kTall && kWide) add_tile_product<3, 5, 7>();
    prefetch_some(next_a);
    prefetch_some(next_b);
  }
  finish_square<0>(tile, edge);
  if constexpr (kWide) finish_square<1>(tile, edge);
  if constexpr (kTall) finish_square<2>(tile, edge);
  if constexpr (kTall && kWide) finish_square<3>(tile, edge);
}

inline void amx_macrokernel(const GemmBlock& block, PrefetchStream& next_a,
                            PrefetchStream& next_b) {
  static constexpr decltype(&amx_microkernel<true, true>) kBySize[2][2] = {
      {amx_microkernel<false, false>, amx_microkernel<false, true>},
      {amx_microkernel<true, false>, amx_microkernel<true, true>}};
  // A tile's prefetches would fill the queue of misses, so they are spread over its steps.
  const int64_t steps = (block.depth + kPairedDepthUnit - 1) / kPairedDepthUnit;
  const int64_t a_lines = next_a.lines_per_tile;
  const int64_t b_lines = next_b.lines_per_tile;
  next_a.lines_per_tile = (a_lines + steps - 1) / steps;
  next_b.lines_per_tile = (b_lines + steps - 1) / steps;
  for (int64_t row = 0; row < block.rows; row += kAmxTileSide) {
    const Pair* a = as<Pair>(block.a.data) + row * block.a.strides.row;
    const Pair* b = as<Pair>(block.b);
    for (int64_t column = 0; column < block.columns; column += kAmxTileSide) {
      const TileSums tile = {as<float>(block.sums.data) + row * block.sums.stride + column,
                             block.sums.stride, block.rows - row, block.columns - column};
      kBySize[int{tile.rows > kSquareSide}][int{tile.columns > kSquareSide}](block, a, b, tile,
                                                                             next_a, next_b);
      b += block.b_strides.panel;
    }
  }
  next_a.lines_per_tile = a_lines;
  next_b.lines_per_tile = b_lines;
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
