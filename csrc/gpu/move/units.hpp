// The units that the move kernels copy in.
#pragma once

#include <algorithm>

#include "gpu/runtime/arguments.hpp"

namespace serrate::detail::gpu {

inline constexpr int kLineBytes = 16;

// The largest that divides a number of bytes, which is not 0.
inline int unit_of(i64 bytes) {
  return static_cast<int>(std::min<i64>(bytes & -bytes, kLineBytes));
}

inline u64 repeat_to_word(u64 element, int size) {
  u64 word = size == 8 ? element : element & ((u64{1} << 8 * size) - 1);
  for (; size < 8; size *= 2) word |= word << 8 * size;
  return word;
}

}  // namespace serrate::detail::gpu
