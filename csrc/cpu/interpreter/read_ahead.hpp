#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/kernels.hpp"

namespace serrate::detail::cpu {

// Keeps memory busy while the interpreter computes. Only a tile's first steps touch its inputs, so
// otherwise a thread would wait for memory and compute by turns. Between steps this asks for a few
// lines of what comes next: about as many as a core can wait for without stalling.
class ReadAhead {
 public:
  // A smaller input is likely to be in a cache.
  static constexpr std::int64_t kLargeBytes = 4 << 20;
  static constexpr std::int64_t kLeadBytes = 64 << 10;

  // Says that the next tile of an input is likely to start `step` bytes after this one's `start`,
  // and how much from there on is worth fetching.
  void follow(int input, const std::byte* start, std::int64_t step,
              std::int64_t lead = kLeadBytes) {
    const std::uintptr_t read = reinterpret_cast<std::uintptr_t>(start) + step;
    Cursor& cursor = cursors_[input % kInputs];
    // Another pass over a segment steps back a little, which should not lose the lead.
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
      __builtin_prefetch(reinterpret_cast<const void*>(cursor.next), 0, kIntoSecondLevel);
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
