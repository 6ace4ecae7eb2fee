// The kernels of every fold in program/reducer.hpp: over whole segments that fit in a tile, and
// into accumulators for longer ones.
//
// At width 1 a vector holds consecutive rows. Each segment is first combined into one vector, and
// then a vector's worth of segments go down a tree together: combining the even lanes of two
// vectors with their odd lanes halves two segments at once. That costs two shuffles per segment,
// and for short segments no branch depends on the length. The tree pairs the same lanes whichever
// leaf a segment starts in, so its neighbours cannot change its bits.
//
// In wider rows a vector holds columns, and nothing crosses lanes. Every column of a given width is
// combined in the same order.
#include "cpu/kernels/dispatch.hpp"
#include "cpu/simd/ops.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {
namespace {

// Independent accumulators, enough to hide the latency of one operation.
constexpr int kChains = 4;

// Rows narrower than kWideRow have too few columns to hide latency, so row i goes to accumulator i
// modulo kChains. Up to this many rows, the mispredicted branches would cost more than that saves.
constexpr int64_t kFewRows = 32;

// The vector registers that every instruction set has. Only a sum needs no temporary, and so can
// use all of them as accumulators.
constexpr int kMostVectors = 16;

template <Op kOp, class T>
struct Fold {
  using V = Vec<T>;
  static constexpr int64_t kVectorLanes = kLanes<T>;
  static constexpr int64_t kGroup =
      8 * kVectorLanes;  // The columns whose totals share the registers.
  static constexpr T kIdentity = value_of<T>(identity_of(kOp));
  static constexpr bool kIsFloatSum = kOp == Op::add && std::floating_point<T>;

  SERRATE_INLINE static V combine(V a, V b) {
#define SERRATE_OP(name, ...) \
  if constexpr (kOp == Op::name) return simd::name(a, b);
#include "serrate/elementwise.def"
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
    if (kVectorBytes < 64 && end - from >= kVectorLanes) {
      return select(first_lanes<T>(count), load(from), splat(kIdentity));
    }
    return load_partial(from, count, kIdentity);
  }

  // Combines a segment of width 1 into the lanes of one vector.
  SERRATE_INLINE static V into_lanes(const T* from, int64_t length, const T* end) {
    if (length <= 2 * kVectorLanes) [[likely]] {
#if defined(__AVX512F__)
      // One mask for both halves takes half the instructions of two.
      const uint32_t words = _bzhi_u32(~0U, length * sizeof(T) / 4);
      const auto identity = bit_cast<__m512i>(splat(kIdentity));
      return combine(
          bit_cast<V>(_mm512_mask_loadu_epi32(identity, words, from)),
          bit_cast<V>(_mm512_mask_loadu_epi32(identity, words >> 16, from + kVectorLanes)));
#else
      if (end - from >= 2 * kVectorLanes) [[likely]] {
        return combine(select(first_lanes<T>(length), load(from), splat(kIdentity)),
                       select(first_lanes<T>(length - kVectorLanes), load(from + kVectorLanes),
                              splat(kIdentity)));
      }
      const int64_t head = smaller(length, kVectorLanes);
      return combine(first_of(from, head, end), first_of(from + head, length - head, end));
#endif
    }
    if (length > kTileElements) return chunk_into_lanes(from, length);
    const int64_t whole = length & -kVectorLanes;
    const V total =
        interleaved(from, whole / kVectorLanes, kVectorLanes, [](const T* at) { return load(at); });
    return combine(total, first_of(from + whole, length - whole, end));
  }

  // The same for a long segment of one chunk, in the order that its tiles would take.
  [[gnu::noinline]] static V chunk_into_lanes(const T* from, int64_t length) {
    T accumulators[kMinAccumulators];
    const int64_t whole = length & -kMinAccumulators;
    of_rows(accumulators, from, whole / kMinAccumulators, kMinAccumulators, kMinAccumulators,
            false);
    if (whole < length) of_rows(accumulators, from + whole, 1, length - whole, 0, true);
    return into_lanes(accumulators, kMinAccumulators, accumulators + kMinAccumulators);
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

  // Segments that all have kLength rows are already laid out like an inner level of the tree, apart
  // from identity lanes. Reduces as many as fill whole vectors, and returns that count.
  template <int kLength = 1>
  static int64_t of_equal_lengths(T* to, const T* from, int64_t count, int64_t length) {
    if constexpr (kLength <= 4 && kLength < kVectorLanes) {
      if (length != kLength) return of_equal_lengths<2 * kLength>(to, from, count, length);
      int64_t done = 0;
      for (; done + kVectorLanes <= count; done += kVectorLanes) {
        V vectors[kLength];
#pragma GCC unroll 4
        for (int i = 0; i < kLength; ++i)
          vectors[i] = load(from + done * kLength + i * kVectorLanes);
        store(to + done, combine(splat(kIdentity), tree<kLength>(vectors)));
      }
      return done;
    }
    return 0;
  }

  static void of_single_column(T* to, const T* from, SegmentRun run) {
    const int64_t rows = run.offsets[run.count] - run.offsets[0];
    const T* end = from + rows;
    int64_t first = 0;
    if (run.max_length <= kVectorLanes && rows == run.count * run.max_length) {
      first = of_equal_lengths(to, from, run.count, run.max_length);
      from += first * run.max_length;
    }
    V vectors[kVectorLanes] = {};
    for (; first < run.count; first += kVectorLanes) {
      const int64_t count = smaller(run.count - first, kVectorLanes);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t length = run.offsets[first + i + 1] - run.offsets[first + i];
        vectors[i] = into_lanes(from, length, end);
        from += length;
      }
      store_up_to(to + first, combine(splat(kIdentity), tree<kVectorLanes>(vectors)), count);
    }
  }

  SERRATE_INLINE static void of_narrow_rows(T* to, const T* from, int64_t rows, int64_t width) {
    for (int64_t column = 0; column < width; column += kVectorLanes) {
      const int64_t lanes = smaller(width - column, kVectorLanes);
      const auto read = [lanes](const T* at) {
        prefetch_beyond(at);
        return load_partial(at, lanes);
      };
      store_partial(to + column, interleaved(from + column, rows, width, read), lanes);
    }
  }

  // Combines the rows in turn, for kVectors vectors of columns, of which the last has `lanes`.
  // Starts from what `to` holds if it `resumes`.
  template <int kVectors>
  [[gnu::noinline]] static void down_columns(T* to, const T* from, int64_t rows, int64_t stride,
                                             int64_t lanes, bool resumes) {
    // The last vector overlaps the one before it, since a masked load from memory is slow on AMD.
    const auto offset = [lanes](int i) {
      return i == 0 || i < kVectors - 1 ? i * kVectorLanes : (i - 1) * kVectorLanes + lanes;
    };
    const auto read = [&](const T* row, int i) {
      return kVectors > 1 ? load(row + offset(i)) : load_partial(row, lanes);
    };
    V totals[kVectors];
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) totals[i] = resumes ? read(to, i) : splat(kIdentity);
    for (; rows > 0; --rows, from += stride) {
#pragma GCC unroll 16
      for (int i = 0; i < kVectors; ++i) {
        if (i * kVectorBytes % kLineBytes == 0) prefetch_beyond(from + i * kVectorLanes);
        totals[i] = combine(totals[i], read(from, i));
      }
    }
    if constexpr (kVectors == 1) return store_up_to(to, totals[0], lanes);
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) store(to + offset(i), totals[i]);
  }

  SERRATE_INLINE static bool fills_registers(int64_t width) {
    return kIsFloatSum && width == kMostVectors * kVectorLanes;
  }

  SERRATE_INLINE static void of_rows(T* to, const T* from, int64_t rows, int64_t width,
                                     int64_t stride, bool resumes) {
    static constexpr decltype(&down_columns<1>) kByVectors[] = {
        down_columns<1>, down_columns<2>, down_columns<3>, down_columns<4>,
        down_columns<5>, down_columns<6>, down_columns<7>, down_columns<8>};
    // Sequential reads are fastest, so a row that exactly fills the registers is not split in two.
    if constexpr (kIsFloatSum) {
      if (fills_registers(width)) {
        return down_columns<kMostVectors>(to, from, rows, stride, kVectorLanes, resumes);
      }
    }
    const int64_t last = (width - 1) & -kGroup;  // Where the last group of columns starts.
    const auto last_group = kByVectors[(width - 1 - last) / kVectorLanes];
    const int64_t lanes = (width - 1) % kVectorLanes + 1;
    do {
      const int64_t count = last == 0 ? rows : smaller(rows, kRowsAtOnce);
      for (int64_t at = 0; at < last; at += kGroup) {
        down_columns<8>(to + at, from + at, count, stride, kVectorLanes, resumes);
      }
      last_group(to + last, from + last, count, stride, lanes, resumes);
      from += count * stride;
      rows -= count;
      resumes = true;
    } while (rows > 0);
  }

  // Like of_rows, but with the accumulators in memory, so that one load instruction walks each row
  // from end to end.
  [[gnu::noinline]] static void along_rows(T* to, const T* from, int64_t rows, int64_t width,
                                           bool resumes) {
    const int64_t last = width - kVectorLanes;  // Of a vector that may overlap the one before it.
    V ending = resumes ? load(to + last) : splat(kIdentity);
    for (int64_t at = 0; !resumes && at <= last; at += kVectorLanes)
      store(to + at, splat(kIdentity));
    for (; rows > 0; --rows, from += width) {
#pragma GCC unroll 1
      for (int64_t at = 0; at <= last; at += kVectorLanes) {
        store(to + at, combine(load(to + at), load(from + at)));
      }
      ending = combine(ending, load(from + last));
    }
    store(to + last, ending);
  }

  // On AMD CPUs, along_rows reads wide rows from memory up to twice as fast. A single tile is
  // likely to be in L1 already, where accumulators in registers win.
  SERRATE_INLINE static bool goes_along(int64_t rows, int64_t width) {
    return is_amd() && width > kGroup && rows * width > kTileElements && !fills_registers(width);
  }

  static void segments(std::byte* to, const std::byte* from, SegmentRun run, int64_t width) {
    if (width == 1) return of_single_column(as<T>(to), as<T>(from), run);
    const bool along = goes_along(run.offsets[run.count] - run.offsets[0], width);
    for (int64_t i = 0; i < run.count; ++i) {
      const T* first = as<T>(from) + (run.offsets[i] - run.offsets[0]) * width;
      const int64_t rows = run.offsets[i + 1] - run.offsets[i];
      if (along) {
        along_rows(as<T>(to) + i * width, first, rows, width, false);
      } else if (width < kWideRow && rows > kFewRows) {
        of_narrow_rows(as<T>(to) + i * width, first, rows, width);
      } else {
        of_rows(as<T>(to) + i * width, first, rows, width, width, false);
      }
    }
  }

  static void accumulate(std::byte* totals, const std::byte* from, int64_t rows, int64_t width,
                         int64_t stride) {
    if (stride == width && goes_along(rows, width)) {
      return along_rows(as<T>(totals), as<T>(from), rows, width, true);
    }
    of_rows(as<T>(totals), as<T>(from), rows, width, stride, true);
  }
};

template <int kReducer>
void install_fold(Kernels& kernels) {
  if constexpr (kReducers[kReducer].fold.has_value()) {
    for_compute_types([&kernels]<class T>(T /*type*/) {
      if constexpr (std::integral<T> || !kReducers[kReducer].integers_only) {
        constexpr Op kOp = *kReducers[kReducer].fold;
        // Wrapping sums and products have the same bits whether or not they are signed.
        constexpr bool kWraps = std::integral<T> && (kOp == Op::add || kOp == Op::multiply);
        using Word = Lane<Bits<Vec<T>>>;
        using Loops = Fold<kOp, std::conditional_t<kWraps, Word, T>>;
        kernels.reduce[kReducer][kIndexOf<T>] = {bit_cast<Word>(Loops::kIdentity), Loops::segments,
                                                 Loops::accumulate};
      }
    });
  }
}

template <int... kReducer>
void install_each_fold(Kernels& kernels, std::integer_sequence<int, kReducer...> /*reducers*/) {
  (install_fold<kReducer>(kernels), ...);
}

}  // namespace

void install_folds(Kernels& kernels) {
  install_each_fold(kernels, std::make_integer_sequence<int, kReducerCount>{});
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
