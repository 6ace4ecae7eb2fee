// The CPU's caching allocator.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "core/buffer.hpp"
#include "program/engine.hpp"

namespace serrate::detail::cpu {

// Small buffers come from malloc. Large ones come from mmap and are cached when freed, since page
// faults on fresh memory cost more than computing most results.
class Pool {
 public:
  explicit Pool(Counters& counters);

  // Aligned to a cache line. Throws MemoryError only after emptying the pool.
  BufferPtr allocate(std::size_t bytes);
  void empty();
  std::int64_t bytes_cached();

  // Held across a fork, so that the child does not inherit it locked.
  std::mutex& mutex() { return mutex_; }

 private:
  class PooledBuffer;

  struct Allocation {
    void* data = nullptr;  // Null if there was no memory.
    std::size_t bytes = 0;
  };

  std::size_t room() const;
  Allocation take(std::size_t bytes);
  void give_back(Allocation allocation) noexcept;
  void evict_oldest() noexcept;

  Counters& counters_;
  // The most bytes to have in use. Linux would overcommit, and then kill the process for using it.
  const std::size_t limit_;
  const std::size_t capacity_;  // The most bytes to cache.

  std::mutex mutex_;              // Guards the members below.
  std::vector<Allocation> idle_;  // Oldest first.
  std::size_t idle_bytes_ = 0;
};

// Under SERRATE_POISON=1, fills new memory with bytes that make every float a NaN.
void poison(void* data, std::size_t bytes);

}  // namespace serrate::detail::cpu
