// Device memory: a Buffer owns an allocation, and Memory points into one.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace serrate::detail {

// A block of one device's memory. Each engine derives its own kind, whose destructor frees it.
struct Buffer {
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  virtual ~Buffer() = default;

  void* data = nullptr;  // Meaningful only on the buffer's device.
  std::size_t bytes = 0;
  std::atomic<std::uint64_t> version = 0;  // Incremented by each in-place write of the user's.
};

using BufferPtr = std::shared_ptr<Buffer>;

// A buffer and an offset into it. Only alignment to the element's size is guaranteed.
struct Memory {
  Buffer* buffer = nullptr;
  std::int64_t offset = 0;  // In bytes.

  std::byte* address() const { return static_cast<std::byte*>(buffer->data) + offset; }
};

}  // namespace serrate::detail
