// The GEMM microkernel, and the macrokernel that covers a block with it.
//
// A tile of the result, MR rows by NR columns, stays in registers through the block's depth. Each
// iteration is a rank-1 update: it loads one row of a panel of `b`, broadcasts one element from
// each row of `a`, and adds their outer product. That is more FMAs than loads, so it is
// compute-bound. Tiles go from left to right: the rows of `a` stay in L1 while the panels of `b`
// stream from L2.
//
// Every element of the result is one accumulator in order of depth, whatever tile it falls in.
#pragma once

#include "cpu/kernels/dispatch.hpp"
#include "cpu/matmul/kernels.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {

// MR is kTileRows and NR is kTileColumns. The accumulators take 12 of 16 registers, or 24 of 32,
// which leaves room for a row of `b` and an element of `a`.
inline constexpr int kTileRows = 6;
#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int kTileVectors = 4;
#else
inline constexpr int kTileVectors = 2;
#endif

template <class T>
inline constexpr int kTileColumns = kTileVectors * kLanes<T>;

// Integers are unsigned here, so they wrap.
template <Vector V>
SERRATE_INLINE V add_product(V sum, V a, V b) {
  if constexpr (FloatVector<V>) {
    return mul_add(a, b, sum);
  } else {
    return sum + a * b;
  }
}

// How sums of T take the products of packed lanes of P.
template <class T, class P>
struct Product {
  SERRATE_INLINE static Vec<T> add(Vec<T> sums, Vec<P> a, Vec<P> b) {
    return add_product(sums, a, b);
  }
};

template <class T>
SERRATE_INLINE Vec<T> broadcast(const T* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return splat(value);
}

// Stores the first `count` lanes, with one copy per set bit of `count`. On AMD, that is faster than
// the masked store of AVX2.
template <class S>
SERRATE_INLINE void store_first(S* to, Stored<S> lanes, int64_t count) {
  if constexpr (kVectorBytes == 64 && !Half<S>) return store_partial(to, lanes, count);
  const auto* from = reinterpret_cast<const S*>(&lanes);
#pragma GCC unroll 8
  for (int count_bit = kLanes<Compute<S>>; count_bit > 0; count_bit /= 2) {
    if ((count & count_bit) == 0) continue;
    __builtin_memcpy(to, from, count_bit * sizeof(S));
    to += count_bit;
    from += count_bit;
  }
}

// The epilogue: stores the first `count` lanes, or adds them to what is there.
template <class T>
SERRATE_INLINE void store_sums(T* to, Vec<T> sums, int64_t count, bool add) {
  if (count >= kLanes<T>) return store(to, add ? load(to) + sums : sums);
  store_first(to, add ? load_partial(to, count) + sums : sums, count);
}

template <Vector V, class P, int kRows, int kVectors>
SERRATE_INLINE void add_outer_product(V (&tile)[kRows][kVectors], const P* a, int64_t a_stride,
                                      const P* b) {
  Vec<P> b_row[kVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) b_row[v] = load(b + v * kLanes<P>);
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    const Vec<P> factor = broadcast(a + row * a_stride);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      tile[row][v] = Product<Lane<V>, P>::add(tile[row][v], factor, b_row[v]);
    }
  }
}

// `columns` ends in the last vector. With kPacked, the strides are those of packed operands: as
// constants, they leave the unrolled loop almost no addresses to compute.
template <class T, class P, int kRows, int kVectors, bool kPacked = false>
void microkernel(const GemmBlock& block, const P* a, const P* b, T* sums, int64_t columns) {
  const int64_t sums_stride = block.sums.stride;
  Vec<T> tile[kRows][kVectors];
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      tile[row][v] = Vec<T>{};
      __builtin_prefetch(sums + row * sums_stride + (v + 1) * kLanes<T> - 1);
    }
  }
  int64_t left = block.depth;
  if constexpr (kPacked) {
    constexpr int kUnroll = 8 / kTileVectors;  // With more, GCC spills a sum.
    for (; left >= kUnroll; left -= kUnroll, a += kUnroll, b += kUnroll * kTileColumns<T>) {
#pragma GCC unroll 4
      for (int k = 0; k < kUnroll; ++k) {
        add_outer_product(tile, a + k, kPackedStride, b + k * kTileColumns<T>);
      }
    }
  }
  const Strides a_strides = kPacked ? Strides{kPackedStride, 1} : block.a.strides;
  for (; left > 0; --left, a += a_strides.column, b += block.b_strides.row) {
    add_outer_product(tile, a, a_strides.row, b);
  }

  const bool add = block.add;
  const int64_t in_last = kPacked ? kLanes<T> : columns - (kVectors - 1) * kLanes<T>;
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row, sums += sums_stride) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      store_sums(sums + v * kLanes<T>, tile[row][v], v + 1 < kVectors ? kLanes<T> : in_last, add);
    }
  }
}

// The microkernel for a tile of any size up to the full one.
template <class T, class P, int... kIndex>
SERRATE_INLINE auto microkernel_for(int64_t rows, int64_t columns,
                                    std::integer_sequence<int, kIndex...> /*sizes*/) {
  static constexpr decltype(&microkernel<T, P, 1, 1>) kBySize[] = {
      microkernel<T, P, kIndex / kTileVectors + 1, kIndex % kTileVectors + 1>...};
  return kBySize[(rows - 1) * kTileVectors + (columns - 1) / kLanes<T>];
}

// A tile of one or two rows has too few accumulators to hide the latency of an FMA, so the last two
// tiles split their rows evenly.
SERRATE_INLINE int64_t next_tile_rows(int64_t left) {
  return left <= kTileRows ? left : smaller(kTileRows, (left + 1) / 2);
}

SERRATE_INLINE void prefetch_some(PrefetchStream& stream) {
  for (int64_t lines = stream.lines_per_tile; lines > 0 && stream.runs > 0;) {
    const uintptr_t end = stream.run + stream.run_bytes;
    uintptr_t line = (stream.run + stream.fetched_bytes) & -kLineBytes;
    for (; lines > 0 && line < end; --lines, line += kLineBytes) {
      __builtin_prefetch(reinterpret_cast<const void*>(line), 0, kIntoL2);
    }
    stream.fetched_bytes = static_cast<int64_t>(line - stream.run);
    if (line < end) return;
    stream.run += stream.stride_bytes;
    stream.fetched_bytes = 0;
    --stream.runs;
  }
}

template <class T, class P = T>
void macrokernel(const GemmBlock& block, PrefetchStream& next_a, PrefetchStream& next_b) {
  constexpr std::make_integer_sequence<int, kTileRows * kTileVectors> kSizes;
  const bool packed = block.a.strides.row == kPackedStride && block.a.strides.column == 1 &&
                      block.b_strides.row == kTileColumns<T>;
  for (int64_t row = 0, rows = 0; row < block.rows; row += rows) {
    rows = next_tile_rows(block.rows - row);
    const P* a = as<P>(block.a.data) + row * block.a.strides.row;
    const P* b = as<P>(block.b);
    T* sums = as<T>(block.sums.data) + row * block.sums.stride;
    for (int64_t column = 0; column < block.columns; column += kTileColumns<T>) {
      prefetch_some(next_a);
      prefetch_some(next_b);
      const int64_t columns = smaller(kTileColumns<T>, block.columns - column);
      if (packed && rows == kTileRows && columns == kTileColumns<T>) {
        microkernel<T, P, kTileRows, kTileVectors, true>(block, a, b, sums + column, columns);
      } else {
        microkernel_for<T, P>(rows, columns, kSizes)(block, a, b, sums + column, columns);
      }
      b += block.b_strides.panel;
    }
  }
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
