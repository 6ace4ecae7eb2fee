// The search family: the place of each value in one sorted vector.
#pragma once

#include <cstdint>

#include "core/buffer.hpp"
#include "serrate/dtype.hpp"

namespace serrate::detail {

// Everything is contiguous, and not empty. NaN is the largest key.
struct SearchLaunch {
  DType dtype;  // The compute type of `sorted` and `values`.
  Memory sorted;
  Memory values;
  Memory places;        // For each value, as an int64, how many keys come before it.
  std::int64_t length;  // Of `sorted`.
  std::int64_t count;   // Of the values.
  bool passes_equals;   // Whether equal keys come before it too.
};

}  // namespace serrate::detail
