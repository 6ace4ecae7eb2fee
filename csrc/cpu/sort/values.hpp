// The sort family, where the sorted values are wanted rather than their order.
#pragma once

#include <limits>

#include "cpu/sort/kernels.hpp"
#include "program/launch.hpp"

namespace serrate::detail::cpu {

// How the values of a compute type become keys. NaNs are the largest.
template <class Key>
KeyCode<Key> key_code(DType dtype, bool descending) {
  constexpr Key kMagnitude = std::numeric_limits<Key>::max();
  constexpr auto kInfinity = static_cast<Key>(sizeof(Key) == 4 ? 0x7f800000 : 0x7ff0000000000000);
  const Key flip = descending ? -1 : 0;
  // The offset wraps the negative NaNs around, to join the others.
  if (is_float(dtype)) return {kMagnitude, kMagnitude - kInfinity, flip};
  return {0, is_signed_integer(dtype) ? 0 : ~kMagnitude, flip};
}

void sort_values(const SortLaunch& launch);

}  // namespace serrate::detail::cpu
