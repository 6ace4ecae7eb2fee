// Moves the vectors of attention between memory and scratch, widening or narrowing half types.
#pragma once

#include "cpu/attention/kernels.hpp"
#include "cpu/kernels/gemm_packing.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {

// Visits the vectors of a HeadRows in order.
template <class S>
class HeadCursor {
 public:
  SERRATE_INLINE explicit HeadCursor(const HeadRows& rows) : rows_(rows), head_(rows.first) {}

  SERRATE_INLINE S* next() {
    S* vector = as<S>(rows_.data + (row_offset_ + head_ * rows_.head_stride));
    if (++head_ == rows_.heads) {
      head_ = 0;
      row_offset_ += rows_.row_stride;
    }
    return vector;
  }

 private:
  const HeadRows rows_;
  int64_t head_;
  int64_t row_offset_ = 0;
};

template <class S, class T = Compute<S>>
void pack_head_rows(OutputMatrix to, const HeadRows& from, const std::byte* factors) {
  HeadCursor<const S> cursor(from);
  const int64_t width = from.width;
  const int64_t whole = width & -kLanes<T>;
  for (int64_t row = 0; row < from.count; ++row) {
    const S* source = cursor.next();
    T* target = as<T>(to.data) + row * to.stride;
    if (factors != nullptr && as<T>(factors)[row] == 0) {
      for (int64_t at = 0; at < width; at += kLanes<T>) store(target + at, Vec<T>{});
      continue;
    }
#pragma GCC unroll 4
    for (int64_t at = 0; at < whole; at += kLanes<T>) store(target + at, load_widened(source + at));
    if (whole < width) store(target + whole, load_widened(source + whole, width - whole));
  }
}

template <class S, class T = Compute<S>>
void pack_head_columns(OutputMatrix to, const HeadRows& from, double scale) {
  constexpr int kSide = kLanes<T>;
  HeadCursor<const S> cursor(from);
  const int64_t width = from.width;
  const Vec<T> factor = splat(static_cast<T>(scale));
  for (int64_t column = 0; column < from.count; column += kSide) {
    const S* sources[kSide];
    sources[0] = cursor.next();
#pragma GCC unroll 16
    for (int i = 1; i < kSide; ++i) {
      sources[i] = column + i < from.count ? cursor.next() : sources[0];
    }
    T* target = as<T>(to.data) + column;
    const auto transpose_square = [&](auto load_row) __attribute__((always_inline)) {
      Vec<T> square[kSide];
#pragma GCC unroll 16
      for (int i = 0; i < kSide; ++i) square[i] = load_row(sources[i]) * factor;
      transpose_lanes(square);
#pragma GCC unroll 16
      for (int i = 0; i < kSide; ++i, target += to.stride) store(target, square[i]);
    };
    int64_t at = 0;
    for (; at + kSide <= width; at += kSide) {
      transpose_square([at](const S* row) { return load_widened(row + at); });
    }
    if (at < width) {
      transpose_square([=](const S* row) { return gather_widened(row + at, 1, width - at); });
    }
  }
}

template <class S, class T = Compute<S>>
void unpack_head_rows(const HeadRows& to, OutputMatrix from, const std::byte* factors, double scale,
                      bool streamed) {
  HeadCursor<S> cursor(to);
  const int64_t width = to.width;
  const int64_t whole = width & -kLanes<T>;
  for (int64_t row = 0; row < to.count; ++row) {
    S* target = cursor.next();
    const T* source = as<T>(from.data) + row * from.stride;
    const T own = factors != nullptr ? as<T>(factors)[row] : 1;
    if (own == 0) {
      __builtin_memset(target, 0, width * sizeof(S));
      continue;
    }
    const T factor = own * static_cast<T>(scale);
    if (!Half<S> && streamed) {
#pragma GCC unroll 4
      for (int64_t at = 0; at < whole; at += kLanes<T>) {
        stream_vector(reinterpret_cast<std::byte*>(target + at),
                      bit_cast<Vec<uint64_t>>(load(source + at) * factor));
      }
      continue;
    }
#pragma GCC unroll 4
    for (int64_t at = 0; at < whole; at += kLanes<T>) {
      store(reinterpret_cast<Raw<S>*>(target + at), narrow<S>(load(source + at) * factor));
    }
    if (whole < width) {
      store_first(target + whole, narrow<S>(load(source + whole) * factor), width - whole);
    }
  }
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
