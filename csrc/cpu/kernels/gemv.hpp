// GEMV: a matrix times a vector.
//
// Each element of the matrix is used once, so it is memory-bound and packing would only slow it.
// The matrix is read in place along its contiguous axis, in several streams at once: a dot product
// per row if it is row-major, and an axpy per column if it is column-major. In both, the order of
// summation depends on nothing but the depth.
#pragma once

#include "cpu/kernels/gemm_packing.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {

inline constexpr int kDotRows = 4;
inline constexpr int kDotVectors = 2;  // Accumulators per row.
inline constexpr int kAddedColumns = 8;

template <Vector V, int... kLane>
SERRATE_INLINE auto add_halves(V v, std::integer_sequence<int, kLane...> /*half*/) {
  return __builtin_shufflevector(v, v, kLane...) +
         __builtin_shufflevector(v, v, (kLane + sizeof...(kLane))...);
}

template <Vector V>
SERRATE_INLINE Lane<V> sum_of_lanes(V v) {
  if constexpr (kLanesOf<V> == 2) {
    return v[0] + v[1];
  } else {
    return sum_of_lanes(add_halves(v, std::make_integer_sequence<int, kLanesOf<V> / 2>{}));
  }
}

template <int kRows, class S, class T>
SERRATE_INLINE void dot_some_rows(T* sums, const S* matrix, int64_t stride, const T* vector,
                                  int64_t depth, bool add) {
  constexpr int kUnrolledDepth = kDotVectors * kLanes<T>;
  Vec<T> running[kRows][kDotVectors] = {};
  int64_t at = 0;
  for (; at + kUnrolledDepth <= depth; at += kUnrolledDepth) {
#pragma GCC unroll 2
    for (int v = 0; v < kDotVectors; ++v) {
      const Vec<T> factors = load(vector + at + v * kLanes<T>);
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) {
        const Vec<T> elements = load_widened(matrix + row * stride + at + v * kLanes<T>);
        running[row][v] = add_product(running[row][v], elements, factors);
      }
    }
  }
  for (; at < depth; at += kLanes<T>) {
    const Vec<T> factors = load_widened(vector + at, depth - at);
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) {
      const Vec<T> elements = load_widened(matrix + row * stride + at, depth - at);
      running[row][0] = add_product(running[row][0], elements, factors);
    }
  }
#pragma GCC unroll 4
  for (int row = 0; row < kRows; ++row) {
    static_assert(kDotVectors == 2);
    const T sum = sum_of_lanes(running[row][0] + running[row][1]);
    sums[row] = add ? sums[row] + sum : sum;
  }
}

template <class S>
void dot_rows(std::byte* sum_bytes, const Matrix& matrix, const std::byte* vector, int64_t rows,
              int64_t depth, bool add) {
  using T = Compute<S>;
  T* sums = as<T>(sum_bytes);
  const S* data = as<S>(matrix.data);
  const int64_t stride = matrix.strides.row;
  int64_t row = 0;
  for (; row + kDotRows <= rows; row += kDotRows) {
    dot_some_rows<kDotRows>(sums + row, data + row * stride, stride, as<T>(vector), depth, add);
  }
  for (; row < rows; ++row) {
    dot_some_rows<1>(sums + row, data + row * stride, stride, as<T>(vector), depth, add);
  }
}

template <int kColumns, class S, class T>
SERRATE_INLINE void add_some_columns(T* running, const S* matrix, int64_t stride, const T* vector,
                                     int64_t rows) {
  Vec<T> factors[kColumns];
#pragma GCC unroll 8
  for (int column = 0; column < kColumns; ++column) factors[column] = broadcast(vector + column);
  int64_t row = 0;
  for (; row + kLanes<T> <= rows; row += kLanes<T>) {
    Vec<T> sums = load(running + row);
#pragma GCC unroll 8
    for (int column = 0; column < kColumns; ++column) {
      sums = add_product(sums, load_widened(matrix + column * stride + row), factors[column]);
    }
    store(running + row, sums);
  }
  if (row == rows) return;
  Vec<T> sums = load(running + row);
  for (int column = 0; column < kColumns; ++column) {
    const Vec<T> elements = load_widened(matrix + column * stride + row, rows - row);
    sums = add_product(sums, elements, broadcast(vector + column));
  }
  store(running + row, sums);
}

template <class S>
void add_columns(std::byte* sums, const Matrix& matrix, const std::byte* vector_bytes, int64_t rows,
                 int64_t depth, bool add) {
  using T = Compute<S>;
  const T* vector = as<T>(vector_bytes);
  const S* data = as<S>(matrix.data);
  const int64_t stride = matrix.strides.column;
  alignas(kLineBytes) T running[kMaxVectorRows];
  for (int64_t row = 0; row < rows; row += kLanes<T>) store(running + row, Vec<T>{});
  int64_t at = 0;
  for (; at + kAddedColumns <= depth; at += kAddedColumns) {
    add_some_columns<kAddedColumns>(running, data + at * stride, stride, vector + at, rows);
  }
  for (; at < depth; ++at) {
    add_some_columns<1>(running, data + at * stride, stride, vector + at, rows);
  }
  for (int64_t row = 0; row < rows; row += kLanes<T>) {
    store_sums(as<T>(sums) + row, load(running + row), rows - row, add);
  }
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
