// The products of attention, on the GEMM's register tile. Unlike a GEMM's, they are small, their
// operands are in the cache, and their rows are whole vectors, so the loop has little around it.
#pragma once

#include "cpu/attention/kernels.hpp"
#include "cpu/kernels/gemm_microkernel.hpp"
#include "cpu/simd/transpose.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {

// Fetches as many rows as `work` more multiply-adds have earned.
SERRATE_INLINE void prefetch_for(RowPrefetcher& ahead, int64_t work) {
  if (ahead.count == 0) return;
  int64_t credit = ahead.credit + work;
  for (; credit >= ahead.work_per_row; credit -= ahead.work_per_row) {
    RowPrefetcher::Rows& rows = ahead.stack[ahead.count - 1];
    const uintptr_t end = rows.address + rows.bytes;
    for (uintptr_t line = rows.address & -kLineBytes; line < end; line += kLineBytes) {
      __builtin_prefetch(reinterpret_cast<const void*>(line), 0, kIntoL2);
    }
    rows.address += rows.stride;
    if (--rows.count == 0 && --ahead.count == 0) return;
  }
  ahead.credit = credit;
}

SERRATE_INLINE void prefetch_for(const TileProduct& product, int64_t work) {
  prefetch_for(*product.next_keys, work);
  prefetch_for(*product.next_block, work);
}

// For `= {}`, GCC would use a string instruction, which is slow to start.
template <Vector V, int kCount>
SERRATE_INLINE void clear(V (&vectors)[kCount]) {
#pragma GCC unroll 16
  for (int i = 0; i < kCount; ++i) vectors[i] = V{};
}

// With fewer accumulators than this, an FMA's latency makes a step take just as long.
inline constexpr int kBusySums = 8;

// Covers `panels` register tiles, from left to right.
template <class T, int kRows, int kVectors>
void product_strip(const TileProduct& product, const T* a, const T* b, T* sums, int64_t panels) {
  constexpr int kUnroll =
      kRows == kTileRows && kVectors == 2 ? 2 : 1;  // With more, GCC spills a sum.
  const Strides a_strides = product.a.strides;
  const int64_t b_stride = product.b.stride;
  for (; panels > 0; --panels, b += kVectors * kLanes<T>, sums += kVectors * kLanes<T>) {
    prefetch_for(product, product.depth * larger(kRows * kVectors, kBusySums) * kLanes<T>);
    Vec<T> tile[kRows][kVectors];
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) clear(tile[row]);
    const T* column = a;
    const T* b_row = b;
    int64_t left = product.depth;
    for (; kUnroll > 1 && left >= kUnroll; left -= kUnroll) {
#pragma GCC unroll 4
      for (int k = 0; k < kUnroll; ++k, column += a_strides.column, b_row += b_stride) {
        add_outer_product(tile, column, a_strides.row, b_row);
      }
    }
    for (; left > 0; --left, column += a_strides.column, b_row += b_stride) {
      add_outer_product(tile, column, a_strides.row, b_row);
    }
    const int64_t stride = product.sums.stride;
    const auto write = [&](auto add) {
      T* to = sums;
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row, to += stride) {
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          store_sums(to + v * kLanes<T>, tile[row][v], kLanes<T>, add);
        }
      }
    };
    product.add ? write(std::true_type{}) : write(std::false_type{});
  }
}

template <class T, int... kIndex>
SERRATE_INLINE auto product_strip_for(int64_t rows, int64_t vectors,
                                      std::integer_sequence<int, kIndex...> /*sizes*/) {
  static constexpr decltype(&product_strip<T, 1, 1>) kBySize[] = {
      product_strip<T, kIndex / kTileVectors + 1, kIndex % kTileVectors + 1>...};
  return kBySize[(rows - 1) * kTileVectors + vectors - 1];
}

template <class T>
void multiply_tiles(const TileProduct& product) {
  constexpr std::make_integer_sequence<int, kTileRows * kTileVectors> kSizes;
  const int64_t panels = product.columns / kTileColumns<T>;
  const int64_t whole = panels * kTileColumns<T>;
  const int64_t rest = (product.columns - whole) / kLanes<T>;
  const T* b = as<T>(product.b.data);
  for (int64_t row = 0, rows = 0; row < product.rows; row += rows) {
    rows = next_tile_rows(product.rows - row);
    const T* a = as<T>(product.a.data) + row * product.a.strides.row;
    T* sums = as<T>(product.sums.data) + row * product.sums.stride;
    if (panels > 0) product_strip_for<T>(rows, kTileVectors, kSizes)(product, a, b, sums, panels);
    if (rest > 0) product_strip_for<T>(rows, rest, kSizes)(product, a, b + whole, sums + whole, 1);
  }
}

// Lane i of the result is the sum of vector i's lanes.
template <Vector V, int kSide>
SERRATE_INLINE V add_lanes(V (&square)[kSide]) {
#pragma GCC unroll 4
  for (int count = kSide / 2; count > 0; count /= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < count; ++i) {
      square[i] = evens(square[2 * i], square[2 * i + 1]) + odds(square[2 * i], square[2 * i + 1]);
    }
  }
  return square[0];
}

// Each of a vector's worth of rows of `a` has an accumulator, whose lanes are then added up.
template <class T>
void dot_tiles(const TileProduct& product, double scale) {
  constexpr int kSide = kLanes<T>;
  // Prefetching is paced as if the padding were multiplied too.
  const int64_t work_per_vector = kSide * (kSide / 2 / product.columns + 1);
  for (int64_t row = 0; row < product.rows; row += kSide) {
    const int64_t rows = smaller(kSide, product.rows - row);
    const T* a[kSide];
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) {
      a[i] = as<T>(product.a.data) + (row + smaller(i, rows - 1)) * product.a.strides.row;
    }
    Vec<T> dots[kSide];
    clear(dots);
    for (int64_t column = 0; column < product.columns; ++column) {
      const T* b = as<T>(product.b.data) + column * product.b.stride;
      Vec<T> sums[kSide];
      clear(sums);
      for (int64_t at = 0; at < product.depth; at += kSide) {
        prefetch_for(product, rows * work_per_vector);
#pragma GCC unroll 16
        for (int i = 0; i < kSide; ++i) sums[i] = mul_add(load(a[i] + at), load(b + at), sums[i]);
      }
      dots[column] = add_lanes(sums) * static_cast<T>(scale);
    }
    transpose_lanes(dots);
    for (int64_t i = 0; i < rows; ++i) store(as<T>(product.sums.data) + (row + i) * kSide, dots[i]);
  }
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
