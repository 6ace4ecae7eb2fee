// The join family: copies many runs of bytes, from anywhere on a device, into one buffer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/buffer.hpp"

namespace serrate::detail {

struct ByteRun {
  const std::byte* from;
  Buffer* buffer;      // The one that holds it. If null, it must be ready on this thread's stream.
  std::int64_t start;  // In the destination.
  std::int64_t bytes;  // At least 1.
};

struct JoinLaunch {
  std::span<const ByteRun> runs;
  Memory to;
};

}  // namespace serrate::detail
