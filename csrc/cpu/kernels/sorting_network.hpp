// Sorts a few registers of signed integers with a bitonic network.
//
// Key `lane * kRows + row` of the network is in that lane of that register. So the near pairs,
// which are most of them, take no shuffle. A transposition at the end gives the order in memory.
#pragma once

#include "cpu/kernels/dispatch.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {

// Lane i is lane Source::of(i) of a, or beyond its lanes of b.
template <class Source, Vector V, int... kLane>
SERRATE_INLINE V picked(V a, V b, std::integer_sequence<int, kLane...> /*lanes*/) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, Source::of(kLane, kLanesOf<V>)...);
#else
  return __builtin_shuffle(a, b, Mask<V>{Source::of(kLane, kLanesOf<V>)...});
#endif
}

template <class Source, Vector V>
SERRATE_INLINE V picked(V a, V b) {
  return picked<Source>(a, b, std::make_integer_sequence<int, kLanesOf<V>>{});
}

template <int kBits>
struct Partners {
  static consteval int of(int lane, int /*lanes*/) { return lane ^ kBits; }
};

// From the second vector where the lane is above its partner.
template <int kBits>
struct SecondIfUpper {
  static consteval int of(int lane, int lanes) {
    return lane + (lane > (lane ^ kBits) ? lanes : 0);
  }
};

template <int kHalf>
struct Interleaved {
  static consteval int of(int lane, int lanes) {
    return kHalf * lanes / 2 + lane / 2 + lane % 2 * lanes;
  }
};

template <Vector V>
SERRATE_INLINE void order_pair(V& low, V& high) {
  const V a = low;
  const V b = high;
  if constexpr (kVectorBytes == 64 || (kVectorBytes == 32 && sizeof(Lane<V>) == 4)) {
    low = a < b ? a : b;
    high = a < b ? b : a;
  } else {  // There may be no instruction for a minimum.
    const V change = (a ^ b) & (a > b);
    low = a ^ change;
    high = b ^ change;
  }
}

// Orders each pair of keys whose indices differ in exactly these bits.
template <int kBits, int kRows, Vector V>
SERRATE_INLINE void order_pairs(V (&rows)[kRows]) {
  constexpr int kLaneBits = kBits / kRows;
#pragma GCC unroll 16
  for (int row = 0; row < kRows; ++row) {
    const int other = row ^ (kBits % kRows);
    if (other < row) continue;
    if constexpr (kLaneBits == 0) {
      order_pair(rows[row], rows[other]);
    } else {
      V low = rows[row];
      V high = picked<Partners<kLaneBits>>(rows[other], rows[other]);
      order_pair(low, high);
      const V rest = picked<SecondIfUpper<kLaneBits>>(high, low);
      rows[other] = picked<Partners<kLaneBits>>(rest, rest);
      rows[row] = picked<SecondIfUpper<kLaneBits>>(low, high);
    }
  }
}

template <int kDistance, int kRows, Vector V>
SERRATE_INLINE void merge_bitonic(V (&rows)[kRows]) {
  if constexpr (kDistance > 0) {
    order_pairs<kDistance>(rows);
    merge_bitonic<kDistance / 2>(rows);
  }
}

// Sorts each run of kRun keys.
template <int kRun, int kRows, Vector V>
SERRATE_INLINE void sort_runs(V (&rows)[kRows]) {
  if constexpr (kRun > 1) {
    sort_runs<kRun / 2>(rows);
    order_pairs<kRun - 1>(rows);
    merge_bitonic<kRun / 4>(rows);
  }
}

template <int kRows, Vector V>
SERRATE_INLINE void to_memory_order(V (&rows)[kRows]) {
#pragma GCC unroll 4
  for (int done = 1; done < kRows; done *= 2) {
    V mixed[kRows];
#pragma GCC unroll 8
    for (int row = 0; row < kRows / 2; ++row) {
      mixed[2 * row] = picked<Interleaved<0>>(rows[row], rows[row + kRows / 2]);
      mixed[2 * row + 1] = picked<Interleaved<1>>(rows[row], rows[row + kRows / 2]);
    }
#pragma GCC unroll 16
    for (int row = 0; row < kRows; ++row) rows[row] = mixed[row];
  }
}

// For keys that fill more than half of kRows registers.
template <int kRows, class Key>
void sort_in_registers(Key* keys, int64_t count) {
  constexpr Key kPadding = std::numeric_limits<Key>::max();
  constexpr int64_t kWidth = kLanes<Key>;
  Vec<Key> rows[kRows];
#pragma GCC unroll 16
  for (int row = 0; row < kRows; ++row) {
    const int64_t first = smaller(row * kWidth, count);
    rows[row] = row < kRows / 2
                    ? load(keys + row * kWidth)
                    : load_partial(keys + first, smaller(count - first, kWidth), kPadding);
  }
  sort_runs<kRows * kWidth>(rows);
  to_memory_order(rows);
#pragma GCC unroll 16
  for (int row = 0; row < kRows; ++row) {
    const int64_t left = count - row * kWidth;
    if (row >= kRows / 2 && left <= kWidth)
      return store_partial(keys + row * kWidth, rows[row], left);
    store(keys + row * kWidth, rows[row]);
  }
}

inline constexpr int kNetworkRows = kVectorBytes > 16 ? 16 : 8;

// For up to kRows registers of keys.
template <int kRows = kNetworkRows, class Key>
SERRATE_INLINE void sort_by_network(Key* keys, int64_t count) {
  if constexpr (kRows > 1) {
    if (count <= kRows / 2 * kLanes<Key>) return sort_by_network<kRows / 2>(keys, count);
  }
  sort_in_registers<kRows>(keys, count);
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
