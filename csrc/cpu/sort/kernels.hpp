// The kernels that sort values. They work on signed integer keys of 32 or 64 bits.
#pragma once

#include <cstdint>

namespace serrate::detail::cpu {

// A one-to-one map from a value's bits to a key with its order. It flips the bits of `if_negative`
// where the top one is set, subtracts `offset`, and flips the bits of `flip`.
template <class Key>
struct KeyCode {
  Key if_negative;
  Key offset;
  Key flip;
};

// Keys that are yet to be sorted, none of which is outside the bounds.
template <class Key>
struct KeySpan {
  Key* keys;
  std::int64_t count;
  Key lowest;
  Key highest;
};

template <class Key>
struct SortKernels {
  // Returns whether any value, read as a float, is -0 or NaN.
  bool (*encode)(Key* to, const Key* from, std::int64_t count, KeyCode<Key> code);
  void (*decode)(Key* keys, std::int64_t count, KeyCode<Key> code);
  void (*sort)(const KeySpan<Key>& span);
  // One step of `sort`, for at least kMinSplitKeys with bounds that differ. It moves the larger
  // keys to the end, takes them out of `span`, and returns them.
  KeySpan<Key> (*split)(KeySpan<Key>& span);
  // Puts the keys at `rank` and after it where `sort` would, in linear time.
  void (*select)(const KeySpan<Key>& span, std::int64_t rank);
};

inline constexpr std::int64_t kMinSplitKeys = 256;

}  // namespace serrate::detail::cpu
