// Freed blocks of device memory, which are reused without a call to the driver.
//
// For a small block, the driver's two calls cost as much as a launch. For a large one they can cost
// more than the kernel: once the driver's pool has cut a small block out of a large free one, it
// maps the whole of the next large one anew, which takes an H100 half a millisecond for 512 MB.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "cuda/driver.hpp"

namespace serrate::detail::cuda_engine {

struct MemoryBlock {
  Address start = 0;
  std::size_t bytes = 0;
};

// Not thread-safe.
class BlockCache {
 public:
  static constexpr std::size_t kMaxCount = 256;
  static constexpr std::size_t kMaxSmallBytes = 1 << 20;

  BlockCache() { blocks_.reserve(kMaxCount + 1); }  // So that adding never allocates.

  // The tightest fit. Every batch has a new size, so a large block may be a quarter too large. A
  // small one may not, since that would hide overruns from sanitizers.
  std::optional<MemoryBlock> take(std::size_t bytes);
  // Returns the oldest block, if there are then too many.
  std::optional<MemoryBlock> add(MemoryBlock block);
  // Removes and returns the oldest block, unless all together have at most `limit` bytes.
  std::optional<MemoryBlock> evict(std::size_t limit);

  bool is_full() const { return blocks_.size() >= kMaxCount; }
  std::size_t bytes() const { return bytes_; }

 private:
  MemoryBlock remove(std::size_t index);

  std::vector<MemoryBlock> blocks_;  // Oldest first.
  std::size_t bytes_ = 0;
};

}  // namespace serrate::detail::cuda_engine
