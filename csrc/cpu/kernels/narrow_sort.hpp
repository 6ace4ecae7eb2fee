// Sorts 64-bit keys through 32-bit ones, of which AVX2 has twice the lanes and a minimum. A narrow
// key is a wide one's place between the extremes, above its position. Insertion then orders the few
// that share a place, so the places affect only the speed.
#pragma once

#include "cpu/kernels/dispatch.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {

inline constexpr int kPositionBits = 11;
inline constexpr int64_t kMinNarrowed = 96;
inline constexpr int64_t kMaxNarrowed = int64_t{1} << kPositionBits;

struct Quartiles {
  int64_t lower;
  int64_t median;
  int64_t upper;
};

// Maps the keys from `lowest` to `highest` onto [0, 1], in order. They are spaced as integers, or
// as the doubles that have their bits.
class Interpolation {
 public:
  Interpolation(int64_t lowest, int64_t highest, bool as_doubles)
      : lowest_(lowest),
        shift_(larger(12 - __builtin_clzll(static_cast<uint64_t>(highest) - lowest), 0)),
        as_doubles_(as_doubles),
        origin_(coordinates(splat(lowest))[0]) {
    const double range = coordinates(splat(highest))[0] - origin_;
    scale_ = range > 0x1p-900 && range < 0x1p900 ? 1 / range : 0;
  }

  SERRATE_INLINE Vec<double> operator()(Vec<int64_t> keys) const {
    return (coordinates(keys) - origin_) * scale_;
  }

  // The share of the range that the more crowded of the middle quarters gets.
  double room_for(Quartiles keys) const {
    if (scale_ == 0) return 0;
    const double median = (*this)(splat(keys.median))[0];
    const double below = median - (*this)(splat(keys.lower))[0];
    const double above = (*this)(splat(keys.upper))[0] - median;
    return below < above ? below : above;
  }

 private:
  SERRATE_INLINE Vec<double> coordinates(Vec<int64_t> keys) const {
    constexpr uint64_t kTwoTo52 = 0x4330000000000000;  // Its low bits count ones.
    if (as_doubles_) return bit_cast<Vec<double>>(keys ^ ((keys < 0) & 0x7fffffffffffffff));
    return bit_cast<Vec<double>>((to_bits(keys) - to_bits(splat(lowest_))) >> shift_ | kTwoTo52);
  }

  int64_t lowest_;
  int64_t shift_;
  bool as_doubles_;
  double origin_;
  double scale_ = 0;  // It stays 0 if the range is not finite, or too small to divide by.
};

// Writes the keys in the order of the narrow ones, and corrects that. It gives up and returns false
// if the corrections take more than a move for each key.
inline bool insert_in_order(int64_t* to, const int64_t* from, const int32_t* narrow,
                            int64_t count) {
  int64_t last = std::numeric_limits<int64_t>::min();
  int64_t moves_left = count;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t key = from[narrow[i] & (kMaxNarrowed - 1)];
    if (key >= last) [[likely]] {
      to[i] = last = key;
      continue;
    }
    int64_t at = i;
    for (; at > 0 && to[at - 1] > key; --at) to[at] = to[at - 1];
    to[at] = key;
    moves_left -= i - at;
    if (moves_left < 0) return false;
  }
  return true;
}

// For kMinNarrowed to kMaxNarrowed keys. If they crowd too much, it leaves them as they were and
// returns false.
template <class SortNarrow>
[[gnu::noinline]] bool sort_by_narrowing(int64_t* keys, int64_t count, Quartiles quartiles,
                                         SortNarrow sort_narrow) {
  constexpr int kWidth = kLanes<int64_t>;
  const auto for_vectors = [=](auto visit) {
    for (int64_t i = 0; i < count - kWidth; i += kWidth) visit(i, load(keys + i));
    visit(count - kWidth, load(keys + count - kWidth));  // It overlaps the one before.
  };
  Vec<int64_t> lows = splat(quartiles.median);
  Vec<int64_t> highs = lows;
  for_vectors([&](int64_t /*first*/, Vec<int64_t> each) {
    lows = each < lows ? each : lows;
    highs = each > highs ? each : highs;
  });
  int64_t lowest = lows[0];
  int64_t highest = highs[0];
  for (int lane = 1; lane < kWidth; ++lane) {
    lowest = smaller(lowest, lows[lane]);
    highest = larger(highest, highs[lane]);
  }
  const Interpolation integers(lowest, highest, false);
  const Interpolation doubles(lowest, highest, true);
  const Interpolation best =
      doubles.room_for(quartiles) > integers.room_for(quartiles) ? doubles : integers;
  constexpr double kLastPlace = (1 << (31 - kPositionBits)) - 1;
  if (best.room_for(quartiles) * kLastPlace < static_cast<double>(count)) return false;

  using Narrow = VecN<int32_t, kWidth>;
  int64_t copies[kMaxNarrowed];
  int32_t narrow[kMaxNarrowed];
  const auto lanes = __builtin_convertvector(lane_indices<int64_t>(), Narrow);
  for_vectors([&](int64_t first, Vec<int64_t> each) {
    const auto places = __builtin_convertvector(best(each) * kLastPlace, Narrow);
    store(narrow + first, places << kPositionBits | (lanes + static_cast<int32_t>(first)));
    store(copies + first, each);
  });
  sort_narrow(narrow, count);
  if (insert_in_order(keys, copies, narrow, count)) return true;
  __builtin_memcpy(keys, copies, count * sizeof *keys);
  return false;
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
