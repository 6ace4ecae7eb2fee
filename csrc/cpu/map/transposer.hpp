#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/runtime/threads.hpp"
#include "program/launch.hpp"

namespace serrate::detail::cpu {

// Copies a rectangle of a strided input, to rows that start `width` elements apart.
void copy_strided(std::byte* to, std::int64_t width, const SegmentLaunch& launch, int slot,
                  Range rows, Range columns);

// Puts the rows of a transposed input in order, many tiles at a time. One tile would take a line or
// less from each of many columns, which is more streams than the hardware follows.
class Transposer {
 public:
  static constexpr int kHomes = 16;  // Its room, which stays in the second-level cache.

  static bool suits(const SegmentLaunch& launch, int slot);

  Transposer(const SegmentLaunch& launch, int slot, std::byte* room);

  int slot() const { return slot_; }

  // A tile's rows, one after another. `earliest` is the first row of their segment.
  const std::byte* read(Range rows, Range columns, std::int64_t earliest);

 private:
  void fill();

  const SegmentLaunch& launch_;
  int slot_;
  int size_;
  std::byte* room_;
  Range rows_{};  // What the room holds.
  Range columns_{};
};

}  // namespace serrate::detail::cpu
