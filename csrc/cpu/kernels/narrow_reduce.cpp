// Sums and extremes of rows on narrow lanes (interpreter/narrow_lanes.hpp), and the indices of the
// extremes. They are exact, so any order will do.
//
// Flipping some bits makes each element an unsigned code, whose sum or maximum gives the result: a
// signed one is shifted up by its sign bit, and a minimum is the maximum of the complements. So the
// identity is always 0.
#include "cpu/kernels/narrow.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {
namespace {

// The sum of each eight bytes.
SERRATE_INLINE Vec<uint64_t> byte_sums(Vec<uint64_t> v) {
#if defined(__AVX512F__)
  return bit_cast<Vec<uint64_t>>(_mm512_sad_epu8(bit_cast<__m512i>(v), __m512i{}));
#elif defined(__AVX2__)
  return bit_cast<Vec<uint64_t>>(_mm256_sad_epu8(bit_cast<__m256i>(v), __m256i{}));
#elif defined(__SSE2__)
  return bit_cast<Vec<uint64_t>>(_mm_sad_epu8(bit_cast<__m128i>(v), __m128i{}));
#else
  v = (v & 0x00ff00ff00ff00ffU) + (v >> 8 & 0x00ff00ff00ff00ffU);
  v += v >> 16;
  return (v + (v >> 32)) & 0xffffU;
#endif
}

template <Reducer kReducer, class S>
struct NarrowFold {
  static constexpr bool kSums = kReducer == Reducer::sum;
  using Code = std::make_unsigned_t<Raw<S>>;
  using Codes = Vec<Code>;
  using Total = std::conditional_t<kSums, int64_t, int32_t>;
  static constexpr int kBits = 8 * sizeof(S);
  static constexpr Code kBias = std::is_signed_v<Raw<S>> ? 1U << (kBits - 1) : 0;
  static constexpr Code kFlipped = kReducer == Reducer::min ? static_cast<Code>(~kBias) : kBias;
  static constexpr Total kIdentity =
      value_of<Total>(kReducers[static_cast<int>(kReducer)].acc.identity);

  template <int N>
  SERRATE_INLINE static VecN<Code, N> codes_at(const S* from) {
    return bit_cast<VecN<Code, N>>(load_narrow<N>(from)) ^ kFlipped;
  }

  template <class V>
  SERRATE_INLINE static V combine(V a, V b) {
    return kSums ? a + b : greatest(a, b);
  }

  // Takes in the combined codes of some rows, of which there is at least one.
  SERRATE_INLINE static void fold_into(Total& total, uint64_t codes, int64_t rows) {
    if constexpr (kSums) {
      total += static_cast<int64_t>(codes) - rows * kBias;
    } else {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): it is an int8.
      const Total extreme = bit_cast<Raw<S>>(static_cast<Code>(codes ^ kFlipped));
      total = kReducer == Reducer::max ? greatest(total, extreme) : least(total, extreme);
    }
  }

  // Codes as they are accumulated: summed into 64-bit lanes, or as they are.
  SERRATE_INLINE static auto terms_of(Codes codes) {
    const auto words = bit_cast<Vec<uint64_t>>(codes);
    if constexpr (!kSums) {
      return codes;
    } else if constexpr (sizeof(S) == 1) {
      return byte_sums(words);
    } else {
      return byte_sums(words) + byte_sums(words & 0xff00ff00ff00ff00U) * 255;
    }
  }

  // Memory is readable up to `end`.
  static void of_column(Total& total, const S* from, int64_t rows, const S* end) {
    if (rows == 0) return;
    decltype(terms_of(Codes{})) terms = {};
    int64_t done = 0;
#pragma GCC unroll 4
    for (; done + kLanes<S> <= rows; done += kLanes<S>) {
      if (!is_amd()) prefetch(from + done, kPrefetchBytes);
      terms = combine(terms, terms_of(codes_at<kLanes<S>>(from + done)));
    }
    if (end - from >= done + kLanes<S>) {
      static constexpr int64_t kOnesThenZeros[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
      const Codes wanted = load(reinterpret_cast<const Code*>(kOnesThenZeros + 8) - (rows - done));
      terms = combine(terms, terms_of(codes_at<kLanes<S>>(from + done) & wanted));
      done = rows;
    }
    if constexpr (!kSums) {
#pragma GCC unroll 3
      for (int shift = 32; shift >= kBits; shift /= 2) {
        terms = combine(terms, bit_cast<Codes>(bit_cast<Vec<uint64_t>>(terms) >> shift));
      }
    }
    uint64_t codes = 0;
#pragma GCC unroll 8
    for (int i = 0; i < kLanes<uint64_t>; ++i) {
      const uint64_t word = bit_cast<Vec<uint64_t>>(terms)[i];
      codes = combine<uint64_t>(codes, kSums ? word : static_cast<Code>(word));
    }
    for (; done < rows; ++done) codes = combine<uint64_t>(codes, codes_at<1>(from + done)[0]);
    fold_into(total, codes, rows);
  }

  // Walks along each row, with partial results in lanes just wide enough for kRows of them.
  static void of_rows(Total* totals, const S* from, int64_t rows, int64_t width, int64_t stride) {
    using Twice = std::conditional_t<sizeof(S) == 1, uint16_t, uint32_t>;
    using Partial = std::conditional_t<kSums, Twice, Code>;
    constexpr int64_t kRows = 256;
    constexpr int kStep = kLanes<Partial>;
    alignas(kVectorBytes) Partial partials[kTileElements];
    const int64_t padded = (width + kStep - 1) & -kStep;
    for (; rows > 0; rows -= kRows) {
      const int64_t count = smaller(rows, kRows);
      __builtin_memset(partials, 0, padded * sizeof(Partial));
      for (int64_t row = 0; row < count; ++row, from += stride) {
        // The last vector may reach into the rows that follow.
        const int64_t readable = smaller(padded, (rows - row - 1) * stride + width);
        int64_t at = 0;
        for (; at + kStep <= readable; at += kStep) {
          const auto codes = convert_lanes<Partial>(codes_at<kStep>(from + at));
          store(partials + at, combine(load(partials + at), codes));
        }
        for (; at < width; ++at) {
          partials[at] = combine<Partial>(partials[at], codes_at<1>(from + at)[0]);
        }
      }
      for (int64_t at = 0; at < width; ++at) fold_into(totals[at], partials[at], count);
    }
  }

  static void segments(std::byte* to, const std::byte* from, SegmentRun run, int64_t width) {
    const S* end = as<S>(from) + (run.offsets[run.count] - run.offsets[0]) * width;
    for (int64_t i = 0; i < run.count; ++i) {
      Total* totals = as<Total>(to) + i * width;
      const S* first = as<S>(from) + (run.offsets[i] - run.offsets[0]) * width;
      const int64_t rows = run.offsets[i + 1] - run.offsets[i];
      for (int64_t at = 0; at < width; ++at) totals[at] = kIdentity;
      width == 1 ? of_column(*totals, first, rows, end)
                 : of_rows(totals, first, rows, width, width);
    }
  }

  static void accumulate(std::byte* totals, const std::byte* from, int64_t rows, int64_t width,
                         int64_t stride) {
    if (stride == 1) return of_column(*as<Total>(totals), as<S>(from), rows, as<S>(from) + rows);
    of_rows(as<Total>(totals), as<S>(from), rows, width, stride);
  }
};

// argmax or argmin at width 1. It finds the extreme, and searches for it if it is the best so far.
template <Reducer kExtreme, class S>
struct NarrowArgReduction {
  using Fold = NarrowFold<kExtreme, S>;

  struct Best {
    int64_t value;
    int64_t index;
  };

  SERRATE_INLINE static bool beats(int64_t a, int64_t b) {
    return kExtreme == Reducer::max ? a > b : a < b;
  }

  SERRATE_INLINE static Raw<S> extreme(const S* from, int64_t rows, const S* end) {
    int32_t total = Fold::kIdentity;
    Fold::of_column(total, from, rows, end);
    return static_cast<Raw<S>>(total);
  }

  // `value` is among the rows, and memory is readable up to `end`.
  SERRATE_INLINE static int64_t find(Raw<S> value, const S* from, const S* end) {
    int64_t at = 0;
    for (; end - from >= at + kLanes<S>; at += kLanes<S>) {
      const auto words = bit_cast<Vec<int64_t>>(load_narrow(from + at) == value);
      if (const uint32_t found = lane_bits(words != 0); found != 0) {
        const int word = __builtin_ctz(found);
        return at + (64 * word + __builtin_ctzll(words[word])) / Fold::kBits;
      }
    }
    while (load_narrow<1>(from + at)[0] != value) ++at;
    return at;
  }

  static void segments(std::byte* to, const std::byte* from, SegmentRun run, int64_t /*width*/,
                       std::byte* /*state*/) {
    const S* end = as<S>(from) + (run.offsets[run.count] - run.offsets[0]);
    for (int64_t i = 0; i < run.count; ++i) {
      const S* first = as<S>(from) + (run.offsets[i] - run.offsets[0]);
      const int64_t rows = run.offsets[i + 1] - run.offsets[i];
      as<int64_t>(to)[i] = rows == 0 ? -1 : find(extreme(first, rows, end), first, end);
    }
  }

  static void advance(std::byte* state, const std::byte* from, int64_t rows, int64_t /*width*/,
                      int64_t /*stride*/, int64_t first) {
    Best& best = *as<Best>(state);
    const S* end = as<S>(from) + rows;
    const Raw<S> value = extreme(as<S>(from), rows, end);
    if (first > 0 && !beats(value, best.value)) return;
    best = {value, first + find(value, as<S>(from), end)};
  }

  static void merge(std::byte* to, std::byte* states, int64_t chunks, int64_t chunk_rows,
                    int64_t /*width*/, int64_t pitch) {
    Best best = *as<Best>(states);
    for (int64_t chunk = 1; chunk < chunks; ++chunk) {
      const Best next = *as<Best>(states + chunk * pitch);
      if (beats(next.value, best.value)) best = {next.value, chunk * chunk_rows + next.index};
    }
    *as<int64_t>(to) = best.index;
  }
};

template <class S, Reducer kReducer, Reducer kExtreme>
void install_narrow_arg_reduction(Kernels& kernels) {
  using Loops = NarrowArgReduction<kExtreme, S>;
  kernels.stateful[static_cast<int>(kReducer)][kIndexOf<S>] = {Loops::segments, Loops::advance,
                                                               Loops::merge};
}

template <class S, Reducer... kEach>
void install_narrow_fold(Kernels& kernels) {
  ((kernels.reduce[static_cast<int>(kEach)][kIndexOf<S>] = {.segments =
                                                                NarrowFold<kEach, S>::segments,
                                                            .accumulate =
                                                                NarrowFold<kEach, S>::accumulate}),
   ...);
}

}  // namespace

void install_narrow_folds(Kernels& kernels) {
  for_narrow_types([&kernels]<class S>(S /*type*/) {
    install_narrow_fold<S, Reducer::sum, Reducer::max, Reducer::min>(kernels);
    install_narrow_arg_reduction<S, Reducer::argmax, Reducer::max>(kernels);
    install_narrow_arg_reduction<S, Reducer::argmin, Reducer::min>(kernels);
  });
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
