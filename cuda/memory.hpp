// One device's memory: a stream-ordered pool of our own, and buffers borrowed from other libraries.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "core/buffer.hpp"
#include "cuda/spares.hpp"
#include "cuda/streams.hpp"
#include "program/engine.hpp"

namespace serrate::detail::cuda_engine {

struct DeviceBuffer : Buffer {
  History history;
  // Whether another library may queue work on it, which `history` knows nothing of.
  std::atomic<bool> lent_to_legacy_stream = false;
  std::atomic<bool> lent_to_other_stream = false;
};

inline DeviceBuffer& device_buffer(Buffer& buffer) { return static_cast<DeviceBuffer&>(buffer); }
inline Address address_of(Memory memory) { return reinterpret_cast<Address>(memory.address()); }

// Its calls need the device's context to be current.
class DeviceMemory {
 public:
  DeviceMemory(int index, int device, ContextHandle context, Counters& counters);

  BufferPtr allocate(std::size_t bytes);
  BufferPtr borrow(void* data, std::size_t bytes, std::function<void()> release);
  static void share(DeviceBuffer& buffer, Stream stream);

  // Waits for the device, then gives it back all that is not in use.
  void trim();
  // What buffers have given the pool since it was last trimmed, and not taken again. The driver
  // rounds what it holds up to its own blocks.
  std::int64_t bytes_cached();

  // Hands back the dropped borrowed buffers that the device has finished with. Their owners' code
  // runs, so the caller holds no lock.
  void release_finished();

 private:
  class PooledBuffer;
  class BorrowedBuffer;

  struct Release {
    std::vector<Event> after;
    std::function<void()> run;
  };

  Block take_from_pool(std::size_t bytes, Stream stream);
  std::optional<Block> take_spare(std::size_t bytes, Stream stream);
  void give_back(Block block, StreamHandle stream);
  // These two need `pool_mutex_` to be held.
  void free(Block block, StreamHandle stream);
  void free_spares(std::size_t limit);
  [[noreturn]] void refuse(std::size_t bytes) const;
  std::vector<Event> last_events(DeviceBuffer& buffer) const;
  StreamHandle stream_after(DeviceBuffer& buffer) const;

  int index_;
  ContextHandle context_;
  Counters& counters_;
  std::size_t capacity_ = 0;
  PoolHandle pool_ = nullptr;
  StreamHandle free_stream_ = nullptr;  // Waits for a buffer's streams so that none of them has to.

  std::mutex pool_mutex_;        // Guards the three members below, which a trim resets.
  Spares spares_;                // Last used on the legacy stream.
  std::size_t freed_bytes_ = 0;  // In the driver's pool.
  std::size_t most_in_use_ = 0;

  std::mutex releases_mutex_;
  std::vector<Release> releases_;
  std::atomic<bool> has_releases_ = false;
};

}  // namespace serrate::detail::cuda_engine
