// A fault is an index that a kernel finds out of range. The CPU throws at once. A GPU notes the
// first one in a record, which the thread that launched the kernel looks at when it next waits.
// Lengths that fail a check on the device (see table_checker.hpp) are noted in the same way.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <string_view>

#include "core/message.hpp"

namespace serrate::detail {

// What a GPU substitutes for such an index. Like any negative id it selects no row, but it reads as
// NaN in floats. Its low bits are all set, so it sorts together with -1.
inline constexpr std::int64_t kBadId = ~(std::int64_t{1} << 62);

// The public op whose indices are checked, for the error message.
enum class Indexer : std::uint8_t { index, take, take_along_axis, group_by, bincount };

constexpr std::string_view label_of(Indexer indexer) {
  constexpr std::array kNames = {"index", "take", "take_along_axis", "group_by", "bincount"};
  return kNames[static_cast<int>(indexer)];
}

// Whether negative indices count from the end.
constexpr bool wraps(Indexer indexer) {
  return indexer != Indexer::group_by && indexer != Indexer::bincount;
}

[[noreturn]] inline void raise_fault(Indexer indexer, std::int64_t index, std::int64_t size) {
  // Kernels check ids as int64, and a larger uint64 saturates.
  const std::string_view beyond =
      index == std::numeric_limits<std::int64_t>::max() ? " or more" : "";
  if (!wraps(indexer)) {
    fail<IndexError>(label_of(indexer), ": ids must be in [0, ", size, "), got ", index, beyond,
                     ".");
  }
  fail<IndexError>(label_of(indexer), ": ", index, beyond,
                   " is out of range for an axis or segment of size ", size, ".");
}

}  // namespace serrate::detail
