#pragma once

#include <cstdint>

namespace serrate::detail::gpu {

inline constexpr int kWarpThreads = 32;

// What a source may ask of its device. The defaults hold on every CUDA device, and a target with
// warps must allow all of them.
struct Target {
  int warp = kWarpThreads;  // Or 1, where threads cannot shuffle.
  int threads = 256;        // In a block: a power of two, and no more than this default.
  int unroll = 8;           // The loads that a thread needs in flight to hide the memory's latency.
  std::int64_t shared_bytes = 32768;    // For a block.
  std::int64_t parameter_bytes = 4096;  // For a kernel: at least 1,024.

  bool has_warps() const { return warp > 1; }
  bool hides_latency() const { return unroll > 1; }

  // With no more threads than can each have this much shared memory.
  Target with_shared_bytes(std::int64_t bytes) const {
    Target fitted = *this;
    while (fitted.threads > 1 && fitted.threads * bytes > shared_bytes) fitted.threads /= 2;
    return fitted;
  }
};

}  // namespace serrate::detail::gpu
