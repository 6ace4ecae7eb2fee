// Reductions along the rows of segments that fit in a tile, and running totals for longer ones.
//
// At width 1 a vector holds consecutive rows. Each segment is first combined into one vector, and
// then a vector's worth of segments go down a tree together: combining the even lanes of two
// vectors with their odd lanes halves two segments at once. That costs two shuffles per segment,
// and for short segments no branch depends on the length. The tree pairs the same lanes whichever
// leaf a segment starts in, so its neighbours cannot change its bits.
//
// In wider rows a vector holds columns, and nothing crosses lanes. Every column of a given width is
// combined in the same order.
#include "cpu/kernels/table.hpp"
#include "cpu/simd/basic.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {
namespace {

// Independent chains of operations, enough to hide the latency of one.
constexpr int kChains = 4;

// Narrower rows give too few chains side by side, so they take one per row, modulo kChains.
constexpr int64_t kWideRow = 32;

template <Op kOp, class T>
struct Reduction {
  using V = Vec<T>;
  static constexpr int64_t kStep = kLanes<T>;
  static constexpr T kIdentity = identity_of<kOp, T>();

  SERRATE_INLINE static V combine(V a, V b) {
    if constexpr (kOp == Op::add) return simd::add(a, b);
    if constexpr (kOp == Op::multiply) return simd::multiply(a, b);
    if constexpr (kOp == Op::maximum) return simd::maximum(a, b);
    if constexpr (kOp == Op::minimum) return simd::minimum(a, b);
  }

  // Combines `count` vectors that lie `stride` apart, in kChains interleaved chains.
  SERRATE_INLINE static V interleaved(const T* from, int64_t count, int64_t stride, auto read) {
    V total = splat(kIdentity);
    if (count >= 2 * kChains) {
      V chains[kChains] = {total, total, total, total};
      for (; count >= kChains; count -= kChains) {
#pragma GCC unroll 4
        for (V& chain : chains) {
          chain = combine(chain, read(from));
          from += stride;
        }
      }
      total = combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
    }
    for (; count > 0; --count, from += stride) total = combine(total, read(from));
    return total;
  }

  // The first `count` lanes, and the identity in the rest. Memory is readable up to `end`.
  SERRATE_INLINE static V first_of(const T* from, int64_t count, const T* end) {
    if (kVectorBytes < 64 && end - from >= kStep) {
      return select(first_lanes<T>(count), load(from), splat(kIdentity));
    }
    return load_partial(from, count, kIdentity);
  }

  // Combines a segment of width 1 into the lanes of one vector.
  SERRATE_INLINE static V into_lanes(const T* from, int64_t length, const T* end) {
    if (length <= 2 * kStep) [[likely]] {
#if defined(__AVX512F__)
      // One mask for both halves takes half the instructions of two.
      const uint32_t words = _bzhi_u32(~0U, length * sizeof(T) / 4);
      const auto identity = bit_cast<__m512i>(splat(kIdentity));
      return combine(bit_cast<V>(_mm512_mask_loadu_epi32(identity, words, from)),
                     bit_cast<V>(_mm512_mask_loadu_epi32(identity, words >> 16, from + kStep)));
#else
      const int64_t head = smaller(length, kStep);
      return combine(first_of(from, head, end), first_of(from + head, length - head, end));
#endif
    }
    const int64_t whole = length & -kStep;
    const V total = interleaved(from, whole / kStep, kStep, [](const T* at) { return load(at); });
    return combine(total, first_of(from + whole, length - whole, end));
  }

  // Gives lane i the combination of all lanes of vectors[i].
  template <int kCount>
  SERRATE_INLINE static V tree(const V* vectors) {
    if constexpr (kCount == 1) {
      return vectors[0];
    } else {
      const V left = tree<kCount / 2>(vectors);
      const V right = tree<kCount / 2>(vectors + kCount / 2);
      return combine(evens(left, right), odds(left, right));
    }
  }

  // Segments that all have kLength rows lie in memory as they would part of the way down the tree,
  // less lanes that hold the identity. Reduces whole vectors of them, and returns how many
  // segments.
  template <int kLength = 1>
  static int64_t of_equal_lengths(T* to, const T* from, int64_t count, int64_t length) {
    if constexpr (kLength <= 4 && kLength < kStep) {
      if (length != kLength) return of_equal_lengths<2 * kLength>(to, from, count, length);
      int64_t done = 0;
      for (; done + kStep <= count; done += kStep) {
        V vectors[kLength];
#pragma GCC unroll 4
        for (int i = 0; i < kLength; ++i) vectors[i] = load(from + done * kLength + i * kStep);
        store(to + done, combine(splat(kIdentity), tree<kLength>(vectors)));
      }
      return done;
    }
    return 0;
  }

  static void of_single_column(T* to, const T* from, Run run) {
    const int64_t rows = run.offsets[run.count] - run.offsets[0];
    const T* end = from + rows;
    int64_t first = 0;
    if (run.max_length <= kStep && rows == run.count * run.max_length) {
      first = of_equal_lengths(to, from, run.count, run.max_length);
      from += first * run.max_length;
    }
    V vectors[kStep] = {};
    for (; first < run.count; first += kStep) {
      const int64_t count = smaller(run.count - first, kStep);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t length = run.offsets[first + i + 1] - run.offsets[first + i];
        vectors[i] = into_lanes(from, length, end);
        from += length;
      }
      store_partial(to + first, combine(splat(kIdentity), tree<kStep>(vectors)), count);
    }
  }

  SERRATE_INLINE static void of_narrow_rows(T* to, const T* from, int64_t rows, int64_t width) {
    for (int64_t column = 0; column < width; column += kStep) {
      const int64_t lanes = smaller(width - column, kStep);
      const auto read = [lanes](const T* at) { return load_partial(at, lanes); };
      store_partial(to + column, interleaved(from + column, rows, width, read), lanes);
    }
  }

  // Combines the rows in turn, for kVectors vectors of columns at a time while that many are left
  // from `column` on. Starts from what `to` holds if kResume. Returns the next column.
  template <int kVectors, bool kResume>
  SERRATE_INLINE static int64_t down_columns(T* to, const T* from, int64_t rows, int64_t width,
                                             int64_t stride, int64_t column) {
    for (; column + kVectors * kStep <= width; column += kVectors * kStep) {
      V totals[kVectors];
#pragma GCC unroll 8
      for (int i = 0; i < kVectors; ++i) {
        totals[i] = kResume ? load(to + column + i * kStep) : splat(kIdentity);
      }
      for (int64_t row = 0; row < rows; ++row) {
        const T* at = from + row * stride + column;
#pragma GCC unroll 8
        for (int i = 0; i < kVectors; ++i) {
          if (kResume && i * kVectorBytes % kLineBytes == 0) prefetch_beyond(at + i * kStep);
          totals[i] = combine(totals[i], load(at + i * kStep));
        }
      }
#pragma GCC unroll 8
      for (int i = 0; i < kVectors; ++i) store(to + column + i * kStep, totals[i]);
    }
    return column;
  }

  template <bool kResume>
  SERRATE_INLINE static void of_wide_rows(T* to, const T* from, int64_t rows, int64_t width,
                                          int64_t stride) {
    int64_t column = down_columns<2 * kChains, kResume>(to, from, rows, width, stride, 0);
    column = down_columns<kChains, kResume>(to, from, rows, width, stride, column);
    column = down_columns<1, kResume>(to, from, rows, width, stride, column);
    const int64_t lanes = width - column;
    if (lanes == 0) return;
    V total = kResume ? load_partial(to + column, lanes) : splat(kIdentity);
    for (int64_t row = 0; row < rows; ++row) {
      total = combine(total, load_partial(from + row * stride + column, lanes));
    }
    store_partial(to + column, total, lanes);
  }

  static void segments(std::byte* to, const std::byte* from, Run run, int64_t width) {
    if (width == 1) return of_single_column(as<T>(to), as<T>(from), run);
    for (int64_t i = 0; i < run.count; ++i) {
      const T* first = as<T>(from) + (run.offsets[i] - run.offsets[0]) * width;
      const int64_t rows = run.offsets[i + 1] - run.offsets[i];
      if (width < kWideRow) {
        of_narrow_rows(as<T>(to) + i * width, first, rows, width);
      } else {
        of_wide_rows<false>(as<T>(to) + i * width, first, rows, width, width);
      }
    }
  }

  static void accumulate(std::byte* totals, const std::byte* from, int64_t rows, int64_t width,
                         int64_t stride) {
    of_wide_rows<true>(as<T>(totals), as<T>(from), rows, width, stride);
  }
};

template <Op kOp>
void install_reduction(Kernels& kernels) {
  for_compute_types([&kernels]<class T>(T /*type*/) {
    // Wrapping sums and products have the same bits whether or not they are signed.
    constexpr bool kWraps = std::integral<T> && (kOp == Op::add || kOp == Op::multiply);
    using Word = Lane<Bits<Vec<T>>>;
    using Loops = Reduction<kOp, std::conditional_t<kWraps, Word, T>>;
    kernels.reduce[static_cast<int>(kOp)][kIndexOf<T>] = {bit_cast<Word>(Loops::kIdentity),
                                                          Loops::segments, Loops::accumulate};
  });
}

}  // namespace

void install_reductions(Kernels& kernels) {
  install_reduction<Op::add>(kernels);
  install_reduction<Op::multiply>(kernels);
  install_reduction<Op::maximum>(kernels);
  install_reduction<Op::minimum>(kernels);
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
