// Software prefetching for the interpreter's inputs.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/kernels.hpp"

namespace serrate::detail::cpu {

// Overlaps memory traffic with compute. Only a tile's first calls touch its inputs, so a thread
// would otherwise alternate between waiting and computing. Between calls, this prefetches a burst
// of the next tiles: about as many cache lines as a core can have outstanding.
class ReadAhead {
 public:
  // A smaller input is likely to be in a cache.
  static constexpr std::int64_t kLargeBytes = 4 << 20;
  static constexpr std::int64_t kLeadBytes = 64 << 10;

  // Predicts that the input's next tile starts `stride` bytes after `start`. Up to `lead` bytes
  // from there are prefetched.
  void follow(int input, const std::byte* start, std::int64_t stride,
              std::int64_t lead = kLeadBytes) {
    const std::uintptr_t read = reinterpret_cast<std::uintptr_t>(start) + stride;
    Cursor& cursor = cursors_[input % kInputs];
    // Another pass over a segment rewinds a little, which should not reset the cursor.
    if (cursor.next < read || cursor.next > read + 8 * kLeadBytes) cursor.next = read;
    cursor.end = read + lead;
    active_ = true;
  }

  void advance() {
    if (!active_) return;
    const auto wanted = [](const Cursor& cursor) { return cursor.wanted(); };
    Cursor& cursor = *std::ranges::max_element(cursors_, {}, wanted);
    if (cursor.wanted() <= 0) return;
#pragma GCC unroll 16
    for (int line = 0; line < kBurstLines; ++line, cursor.next += kLineBytes) {
      __builtin_prefetch(reinterpret_cast<const void*>(cursor.next), 0, kIntoL2);
    }
  }

 private:
  static constexpr int kInputs = 4;
  static constexpr int kBurstLines = 16;

  // Integers, since they may run past the input's end. Prefetching never faults.
  struct Cursor {
    std::uintptr_t next = 0;
    std::uintptr_t end = 0;

    std::intptr_t wanted() const { return static_cast<std::intptr_t>(end - next); }
  };

  std::array<Cursor, kInputs> cursors_;
  bool active_ = false;
};

}  // namespace serrate::detail::cpu
