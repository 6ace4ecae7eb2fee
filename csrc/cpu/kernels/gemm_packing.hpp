// Packing: a copy of part of an operand, in the compute type and in the order that tiles read it.
//
// The source is read along whichever axis is contiguous. If that is its columns, squares of one
// vector a side are transposed in registers. If it is neither, lanes are gathered one by one.
// Nothing outside the source is read, and lanes past the end of a row are zero.
#pragma once

#include "cpu/kernels/gemm_microkernel.hpp"
#include "cpu/simd/transpose.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {

template <class S>
SERRATE_INLINE Vec<Compute<S>> load_widened(const S* from) {
  return widen<S>(load<Raw<S>, kLanes<Compute<S>>>(reinterpret_cast<const Raw<S>*>(from)));
}

// `count` elements that lie `stride` apart, and zeros in the other lanes.
template <class S>
[[gnu::noinline]] Vec<Compute<S>> gather_widened(const S* from, int64_t stride, int64_t count) {
  Stored<S> stored{};
#pragma GCC unroll 16
  for (int lane = 0; lane < kLanes<Compute<S>>; ++lane) {
    if (lane == count) break;
    stored[lane] = load<Raw<S>, 1>(reinterpret_cast<const Raw<S>*>(from + lane * stride))[0];
  }
  return widen<S>(stored);
}

// Up to a vector of contiguous elements, and zeros in the other lanes.
template <class S>
SERRATE_INLINE Vec<Compute<S>> load_widened(const S* from, int64_t count) {
  if (count >= kLanes<Compute<S>>) return load_widened(from);
  if constexpr (Half<S>) {
    return gather_widened(from, 1, count);
  } else {
    return load_partial(from, count);
  }
}

template <class T>
struct Panels {
  T* data;
  PanelStrides strides;

  SERRATE_INLINE T* at(int64_t row, uint64_t column) const {
    const auto panel = static_cast<int64_t>(column / kTileColumns<T>);
    return data + row * strides.row + panel * strides.panel + column % kTileColumns<T>;
  }
};

template <class S, class T = Compute<S>>
void pack_rows(Panels<T> to, const S* from, int64_t stride, int64_t rows, int64_t columns) {
  // Each row is a new stream, too short for the hardware prefetcher.
  constexpr int64_t kRowsAhead = 4;
  const int64_t whole = columns & -kTileColumns<T>;
  for (int64_t row = 0; row < rows; ++row, from += stride) {
    const S* ahead = row + kRowsAhead < rows ? from + kRowsAhead * stride : from;
    T* panel = to.at(row, 0);
    for (int64_t column = 0; column < whole; column += kTileColumns<T>, panel += to.strides.panel) {
#pragma GCC unroll 4
      for (int at = 0; at < kTileColumns<T>; at += kLanes<T>) {
        if (at * sizeof(S) % kLineBytes == 0) __builtin_prefetch(ahead + column + at);
        store(panel + at, load_widened(from + column + at));
      }
    }
    for (int64_t column = whole; column < columns; column += kLanes<T>, panel += kLanes<T>) {
      store(panel, load_widened(from + column, columns - column));
    }
  }
}

template <class S, class T = Compute<S>>
void pack_columns(Panels<T> to, const S* from, int64_t stride, int64_t rows, int64_t columns) {
  constexpr int kSide = kLanes<T>;
  for (int64_t column = 0; column < columns; column += kSide) {
    const int64_t width = smaller(kSide, columns - column);
    for (int64_t row = 0; row < rows; row += kSide) {
      const int64_t height = smaller(kSide, rows - row);
      const S* source = from + column * stride + row;
      T* target = to.at(row, column);
      if (width < kSide || height < kSide) {
        for (int64_t i = 0; i < height; ++i) {
          store(target + i * to.strides.row, gather_widened(source + i, stride, width));
        }
        continue;
      }
      Vec<T> square[kSide];
#pragma GCC unroll 16
      for (int i = 0; i < kSide; ++i) square[i] = load_widened(source + i * stride);
      transpose_lanes(square);
#pragma GCC unroll 16
      for (int i = 0; i < kSide; ++i) store(target + i * to.strides.row, square[i]);
    }
  }
}

template <class S>
void pack(std::byte* to_bytes, PanelStrides to_strides, const Matrix& from, int64_t rows,
          int64_t columns) {
  using T = Compute<S>;
  const Panels<T> to{as<T>(to_bytes), to_strides};
  const S* data = as<S>(from.data);
  const Strides strides = from.strides;
  if (strides.column == 1) return pack_rows(to, data, strides.row, rows, columns);
  if (strides.row == 1) return pack_columns(to, data, strides.column, rows, columns);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += kLanes<T>) {
      const S* first = data + row * strides.row + column * strides.column;
      store(to.at(row, column), gather_widened(first, strides.column, columns - column));
    }
  }
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
