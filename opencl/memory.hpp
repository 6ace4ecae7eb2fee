// One device's memory, with a bounded pool of dropped blocks.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>

#include "core/buffer.hpp"
#include "opencl/queue.hpp"
#include "program/engine.hpp"

namespace serrate::detail::opencl_engine {

// OpenCL has no device addresses, so `data` is a made-up one: aligned, distinct, and never used.
struct DeviceBuffer : Buffer {
  OwnedMemory block;
  std::int64_t start = 0;  // Of the data in the block, after any guard bytes.
};

// How the API names an address. Both are 0 for a null buffer.
struct Address {
  MemoryHandle block = nullptr;
  std::int64_t offset = 0;
};

inline Address address_of(Memory memory) {
  if (memory.buffer == nullptr) return {};
  const auto& buffer = static_cast<const DeviceBuffer&>(*memory.buffer);
  return {buffer.block.get(), buffer.start + memory.offset};
}

class DeviceMemory {
 public:
  DeviceMemory(const Queue& queue, Counters& counters);

  BufferPtr allocate(std::size_t bytes);
  // Starts at offset 0 of its block, as a user's kernel needs, and so has no guard bytes.
  BufferPtr allocate_unguarded(std::size_t bytes);

  void copy(Memory to, Memory from, std::size_t bytes) const;
  void fill(Address to, std::uint8_t byte, std::size_t bytes) const;

  void empty();
  std::int64_t bytes_cached() const { return cached_; }

 private:
  class PooledBuffer;

  struct CachedBlock {
    OwnedMemory block;
    std::int64_t capacity = 0;
  };

  BufferPtr allocate(std::size_t bytes, std::int64_t guard);
  OwnedMemory take_cached(std::int64_t capacity);
  OwnedMemory take_new(std::int64_t capacity);
  void give_back(CachedBlock cached);

  const Queue& queue_;
  Counters& counters_;
  std::int64_t pool_limit_;
  std::atomic<std::int64_t> cached_ = 0;
  std::atomic<std::uintptr_t> next_address_;
  std::mutex mutex_;
  std::deque<CachedBlock> cache_;  // Newest last.
};

}  // namespace serrate::detail::opencl_engine
