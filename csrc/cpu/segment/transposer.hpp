// Reads strided and transposed inputs of the segment family into row-major order.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/runtime/threads.hpp"
#include "program/launch.hpp"

namespace serrate::detail::cpu {

// Copies a rectangle of a strided input, to rows that start `width` elements apart.
void copy_strided(std::byte* to, std::int64_t width, const SegmentLaunch& launch, int slot,
                  Range rows, Range columns);

// Transposes a column-major input into a buffer, many tiles at a time. A single tile would read at
// most a cache line from each of many columns, which is more streams than the hardware prefetcher
// tracks.
class Transposer {
 public:
  static constexpr int kScratchSlots = 16;  // Its buffer's size, which fits in L2.

  static bool suits(const SegmentLaunch& launch, int slot);

  Transposer(const SegmentLaunch& launch, int slot, std::byte* buffer);

  int slot() const { return slot_; }

  // A tile's rows, one after another. `earliest` is the first row of their segment.
  const std::byte* read(Range rows, Range columns, std::int64_t earliest);

 private:
  void fill();

  const SegmentLaunch& launch_;
  int slot_;
  int size_;
  std::byte* buffer_;
  Range rows_{};  // What the buffer holds.
  Range columns_{};
};

}  // namespace serrate::detail::cpu
