// A quicksort of signed integers, in place. It partitions a vector at a time, and ends in sorting
// networks. A heapsort takes over where pivots keep failing, so no input is quadratic. With AVX2,
// spans of 64-bit keys that spread evenly enough end in narrow_sort.hpp. The quickselect has the
// same steps.
#include "cpu/kernels/dispatch.hpp"
#include "cpu/kernels/narrow_sort.hpp"
#include "cpu/kernels/sorting_network.hpp"
#include "cpu/sort/kernels.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {
namespace {

// Rewrites `count` keys through a function of vectors.
template <class Key, class Map>
SERRATE_INLINE void map_keys(Key* to, const Key* from, int64_t count, Map map) {
  int64_t i = 0;
  for (; i + kLanes<Key> <= count; i += kLanes<Key>) store(to + i, map(load(from + i)));
  if (i < count) store_partial(to + i, map(load_partial(from + i, count - i)), count - i);
}

template <class Key>
bool encode_keys(Key* to, const Key* from, int64_t count, KeyCode<Key> code) {
  using V = Vec<Key>;
  constexpr Key kMagnitude = std::numeric_limits<Key>::max();
  constexpr auto kInfinity = static_cast<Key>(sizeof(Key) == 4 ? 0x7f800000 : 0x7ff0000000000000);
  V found = {};
  map_keys(to, from, count, [&](V bits) {
    found |= (bits == ~kMagnitude) | ((bits & kMagnitude) > kInfinity);
    const V ordered = bits ^ ((bits < 0) & code.if_negative);
    return bit_cast<V>(to_bits(ordered) - to_bits(splat(code.offset))) ^ code.flip;
  });
  return any(found);
}

template <class Key>
void decode_keys(Key* keys, int64_t count, KeyCode<Key> code) {
  using V = Vec<Key>;
  map_keys(keys, keys, count, [&](V key) {
    const V ordered = bit_cast<V>(to_bits(key ^ code.flip) + to_bits(splat(code.offset)));
    return ordered ^ ((ordered < 0) & code.if_negative);
  });
}

// For each mask of lanes, a permutation of 8 parts that puts those lanes first, in 4 bits a part.
template <int kCount>
struct Permutations {
  consteval Permutations() {
    constexpr int kParts = 8 / kCount;
    for (int mask = 0; mask < 1 << kCount; ++mask) {
      int shift = 0;
      for (int wanted = 1; wanted >= 0; --wanted) {
        for (uint32_t part = 0; part < 8; ++part) {
          if ((mask >> part / kParts & 1) == wanted) of[mask] |= part << 4 * shift++;
        }
      }
    }
  }

  uint32_t of[1 << kCount] = {};
};

// The free room in the middle of a partition. Keys below the pivot fill it from the left, and the
// others from the right.
template <class Key>
struct Gap {
  SERRATE_INLINE void put(Key key) {
    const int64_t is_below = key < pivot ? 1 : 0;
    *left = right[-1] = key;
    left += is_below;
    right += is_below - 1;
  }

  // It writes a whole vector at each end, so those must be free, and either apart or the same.
  SERRATE_INLINE void put(Vec<Key> keys) {
    constexpr int kCount = kLanes<Key>;
#if defined(__AVX2__)
#if defined(__AVX512F__)
    const auto bits = bit_cast<__m512i>(keys);
    const auto pivots = bit_cast<__m512i>(splat(pivot));
    const uint32_t mask = kCount == 16 ? _mm512_cmplt_epi32_mask(bits, pivots)
                                       : _mm512_cmplt_epi64_mask(bits, pivots);
#else
    const uint32_t mask = lane_bits(keys < pivot);
#endif
    const int64_t below = __builtin_popcount(mask);
    if constexpr (kCount <= 8) {
      static constexpr Permutations<kCount> kPermutations;
      using Part = std::conditional_t<kVectorBytes == 64, uint64_t, uint32_t>;
      const Vec<Part> parts = splat<Part>(kPermutations.of[mask]) >> 4 * lane_indices<Part>();
#if defined(__AVX512F__)
      const auto moved = _mm512_permutexvar_epi64(bit_cast<__m512i>(parts), bits);
#else
      const auto moved =
          _mm256_permutevar8x32_epi32(bit_cast<__m256i>(keys), bit_cast<__m256i>(parts));
#endif
      store(left, bit_cast<Vec<Key>>(moved));
      store(right - kCount, bit_cast<Vec<Key>>(moved));
    } else {
#if defined(__AVX512F__)
      // Merging into `bits`, unlike zeroing, does not wait for the register's last value on AMD.
      _mm512_storeu_si512(left, _mm512_mask_compress_epi32(bits, mask, bits));
      _mm512_mask_storeu_epi32(right - kCount + below, 0xffff >> below,
                               _mm512_mask_compress_epi32(bits, ~mask, bits));
#endif
    }
    left += below;
    right += below - kCount;
#else
#pragma GCC unroll 4
    for (int lane = 0; lane < kCount; ++lane) put(keys[lane]);
#endif
  }

  Key* left;
  Key* right;
  Key pivot;
};

// Moves the keys below the pivot to the front, and counts them. A block from each end is set aside
// to make room, and then the end with less room is the next to be read.
template <class Key>
int64_t partition(Key* keys, int64_t count, Key pivot) {
  constexpr int kRows = kNetworkRows / 2;
  constexpr int64_t kWidth = kLanes<Key>;
  constexpr int64_t kBlock = kRows * kWidth;
  Vec<Key> ends[2 * kRows];
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    ends[row] = load(keys + row * kWidth);
    ends[kRows + row] = load(keys + count - kBlock + row * kWidth);
  }
  Gap<Key> gap = {keys, keys + count, pivot};
  Key* begin = keys + kBlock;
  Key* end = keys + count - kBlock;
  for (int64_t i = 0; i < count % kWidth; ++i) gap.put(*begin++);
  while ((end - begin) % kBlock != 0) {
    gap.put(load(begin));
    begin += kWidth;
  }
  while (begin < end) {
    const bool is_left = begin - gap.left <= gap.right - end;
    const Key* from = is_left ? begin : end - kBlock;
    begin += is_left ? kBlock : 0;
    end -= is_left ? 0 : kBlock;
    Vec<Key> block[kRows];
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) block[row] = load(from + row * kWidth);
#pragma GCC unroll 8
    for (const Vec<Key>& row : block) gap.put(row);
  }
  for (const Vec<Key>& row : ends) gap.put(row);
  return gap.left - keys;
}

// A sorted sample. Its places are uneven, so that periodic keys do not all look alike.
template <class Key>
SERRATE_INLINE void draw_sample(Key* sample, int64_t size, const Key* keys, int64_t count) {
  auto fraction = static_cast<uint32_t>(count * 0x85ebca6b);
  for (int64_t i = 0; i < size; ++i) {
    fraction += 0x9e3779b9;
    sample[i] = keys[uint64_t{fraction} * static_cast<uint64_t>(count) >> 32];
  }
  sort_by_network(sample, size);
}

// The key at some eighths of a sample.
template <class Key>
Key choose_pivot(const Key* keys, int64_t count, int64_t eighths) {
  constexpr int64_t kMost = kNetworkRows / 2 * kLanes<Key>;
  const int64_t size = count < 64 * kMost ? 8 : kMost;
  Key sample[kMost];
  draw_sample(sample, size, keys, count);
  return sample[size / 8 * eighths];
}

// The bounds close in on a key that repeats, and then its span needs no more work.
template <class Key>
KeySpan<Key> split_at(KeySpan<Key>& span, Key pivot) {
  if (pivot == span.lowest) ++pivot;
  const int64_t below = partition(span.keys, span.count, pivot);
  const KeySpan<Key> upper = {span.keys + below, span.count - below, pivot, span.highest};
  span.count = below;
  span.highest = pivot - 1;
  return upper;
}

template <class Key>
KeySpan<Key> split_keys(KeySpan<Key>& span) {
  static_assert(kMinSplitKeys >= kNetworkRows * kLanes<Key>);
  return split_at(span, choose_pivot(span.keys, span.count, 4));
}

template <class Key>
void heapsort(Key* keys, int64_t count) {
  const auto sift_down = [keys](Key key, int64_t at, int64_t size) {
    for (int64_t child = 2 * at + 1; child < size; at = child, child = 2 * at + 1) {
      if (child + 1 < size && keys[child] < keys[child + 1]) ++child;
      if (keys[child] <= key) break;
      keys[at] = keys[child];
    }
    keys[at] = key;
  };
  for (int64_t at = count / 2 - 1; at >= 0; --at) sift_down(keys[at], at, count);
  for (int64_t size = count - 1; size > 0; --size) {
    const Key last = keys[size];
    keys[size] = keys[0];
    sift_down(last, 0, size);
  }
}

template <class Key>
void sort_keys(const KeySpan<Key>& span);

template <class Key>
bool try_narrowing(const KeySpan<Key>& span) {
  Key sample[8];
  draw_sample(sample, 8, span.keys, span.count);
  for (int i = 1; i < 8; ++i) {
    if (sample[i - 1] == sample[i]) return false;  // With few values, splitting ends sooner.
  }
  return sort_by_narrowing(
      span.keys, span.count, {sample[1], sample[4], sample[6]},
      [](int32_t* narrow, int64_t count) { sort_keys<int32_t>({narrow, count, 0, 0x7fffffff}); });
}

// Narrowing gets one try, when the span is first small enough.
template <class Key>
void quicksort(KeySpan<Key> span, int splits_left, bool may_narrow) {
  while (span.lowest < span.highest && span.count > 1) {
    if (span.count <= kNetworkRows * kLanes<Key>) return sort_by_network(span.keys, span.count);
    if (splits_left-- == 0) return heapsort(span.keys, span.count);
    if constexpr (sizeof(Key) == 8 && kVectorBytes == 32) {
      if (may_narrow && span.count <= kMaxNarrowed) {
        if (span.count >= kMinNarrowed && try_narrowing(span)) return;
        may_narrow = false;
      }
    }
    const KeySpan<Key> upper = split_keys(span);
    quicksort(span, splits_left, may_narrow);
    span = upper;
  }
}

template <class Key>
void sort_keys(const KeySpan<Key>& span) {
  quicksort(span, 2 * (64 - __builtin_clzll(span.count | 1)), true);
}

// If the pivots keep failing, it halves the range of the keys instead. That takes at most a pass
// for each bit.
template <class Key>
void quickselect(KeySpan<Key> span, int64_t rank) {
  constexpr int64_t kMostPasses = 8;  // Fair pivots take about 3.
  for (int64_t budget = kMostPasses * span.count; span.lowest < span.highest;) {
    if (span.count < kNetworkRows * kLanes<Key>) return sort_by_network(span.keys, span.count);
    budget -= span.count;
    // A pivot between the rank and the middle tends to leave the rank in the smaller part.
    const int64_t eighths = 1 + 6 * rank / span.count;
    const KeySpan<Key> upper = split_at(
        span, budget >= 0 ? choose_pivot(span.keys, span.count, eighths)
                          : static_cast<Key>((span.lowest >> 1) + (span.highest >> 1) + 1));
    if (rank >= span.count) {
      rank -= span.count;
      span = upper;
    } else if (rank + 1 == span.count && upper.count > 0) {
      int64_t least = 0;
      for (int64_t i = 1; i < upper.count; ++i)
        least = upper.keys[i] < upper.keys[least] ? i : least;
      const Key next = upper.keys[least];
      upper.keys[least] = upper.keys[0];
      upper.keys[0] = next;
    }
  }
}

template <class Key>
void select_keys(const KeySpan<Key>& span, int64_t rank) {
  if (span.count >= kNetworkRows * kLanes<Key>) return quickselect(span, rank);
  if (span.count > 1) sort_by_network(span.keys, span.count);
}

template <class Key>
constexpr SortKernels<Key> kSortKernels = {encode_keys<Key>, decode_keys<Key>, sort_keys<Key>,
                                           split_keys<Key>, select_keys<Key>};

}  // namespace

void install_sorts(Kernels& kernels) {
  kernels.sort32 = &kSortKernels<int32_t>;
  kernels.sort64 = &kSortKernels<int64_t>;
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
