// Transposes a square of vectors in registers.
//
// Shuffles are cheap inside a 16-byte group of lanes, and between whole groups. So the squares that
// are one group wide are transposed first, by interleaving, and then those squares are swapped.
#pragma once

#include <utility>

#include "vector.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {

// Lane i of the result is lane `Source::of(i)` of a followed by b.
template <class Source, Vector V, int... kLane>
SERRATE_INLINE V shuffle(V a, V b, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, Source::of(kLane)...);
}

// In each group, lanes of a and of b in turn, from the group's first or second half.
template <int kCount, int kGroup, int kHalf>
struct Interleaved {
  static constexpr int of(int lane) {
    return lane % 2 * kCount + lane / kGroup * kGroup + (kHalf * kGroup + lane % kGroup) / 2;
  }
};

// Runs of a and of b in turn: their even runs, or their odd ones.
template <int kCount, int kRun, int kOdd>
struct Alternated {
  static constexpr int of(int lane) {
    return lane / kRun % 2 * (kCount - kRun) + lane + kOdd * kRun;
  }
};

template <int kRun, Vector V, int kSide>
SERRATE_INLINE void exchange_runs(V (&square)[kSide]) {
  if constexpr (kRun < kSide) {
    constexpr std::make_integer_sequence<int, kSide> kAll;
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) {
      if ((i & kRun) != 0) continue;
      const V a = square[i];
      const V b = square[i + kRun];
      square[i] = shuffle<Alternated<kSide, kRun, 0>>(a, b, kAll);
      square[i + kRun] = shuffle<Alternated<kSide, kRun, 1>>(a, b, kAll);
    }
    exchange_runs<2 * kRun>(square);
  }
}

// Lane j of vector i becomes lane i of vector j.
template <Vector V, int kSide>
SERRATE_INLINE void transpose_lanes(V (&square)[kSide]) {
  constexpr int kGroup = 16 / sizeof(Lane<V>);
  constexpr std::make_integer_sequence<int, kSide> kAll;
#pragma GCC unroll 2
  for (int bit = 1; bit < kGroup; bit *= 2) {
    V mixed[kSide];
#pragma GCC unroll 8
    for (int i = 0; i < kSide; i += 2) {
      const int first = i / kGroup * kGroup + i % kGroup / 2;
      const V a = square[first];
      const V b = square[first + kGroup / 2];
      mixed[i] = shuffle<Interleaved<kSide, kGroup, 0>>(a, b, kAll);
      mixed[i + 1] = shuffle<Interleaved<kSide, kGroup, 1>>(a, b, kAll);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) square[i] = mixed[i];
  }
  exchange_runs<kGroup>(square);
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
