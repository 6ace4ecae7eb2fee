// One device's memory: a stream-ordered pool of our own, and buffers borrowed from other libraries.
//
// A buffer may be dropped while any thread captures a graph, and the driver can't tell whether one
// does. So a drop makes no call that could break a capture, and leaves those that might for later.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "cuda/block_cache.hpp"
#include "cuda/streams.hpp"
#include "program/engine.hpp"
#include "serrate/caller.hpp"

namespace serrate::detail::cuda_engine {

struct DeviceBuffer : Buffer, std::enable_shared_from_this<DeviceBuffer> {
  History history;
  // For a Caller's memory, the id of the stream on which the Caller reuses it in order.
  std::optional<std::uint64_t> owner_stream;
  bool is_unordered = false;  // Whether work on it needs no order, and it is never freed.
  std::atomic<std::uint64_t> last_capture = 0;  // The id of the last capture that keeps it, plus 1.
  // Whether another library may queue work on it, which `history` knows nothing of.
  std::atomic<bool> lent_to_legacy_stream = false;
  std::atomic<bool> lent_to_other_stream = false;
};

inline DeviceBuffer& device_buffer(Buffer& buffer) { return static_cast<DeviceBuffer&>(buffer); }
inline Address address_of(Memory memory) { return reinterpret_cast<Address>(memory.address()); }

// Its calls need the device's context to be current, except the two that take a Caller's memory.
class DeviceMemory {
 public:
  DeviceMemory(int index, int device, ContextHandle context, Counters& counters);

  BufferPtr allocate(std::size_t bytes);
  BufferPtr borrow(void* data, std::size_t bytes, std::function<void()> release);
  BufferPtr allocate_from(Caller& caller, std::size_t bytes);
  BufferPtr borrow_from_caller(void* data, std::size_t bytes, std::function<void()> release);
  // Zeroed host memory that kernels can reach. It is never freed.
  Buffer* allocate_pinned(std::size_t bytes);
  static void share(DeviceBuffer& buffer, Stream stream);
  // Keeps a buffer for as long as the graph that `stream` is captured into can be launched.
  void keep_for_graph(DeviceBuffer& buffer, StreamHandle stream);

  // Waits for the device, then gives it back all that is not in use.
  void trim();
  // What buffers have given the pool since it was last trimmed, and not taken again. The driver
  // rounds what it holds up to its own blocks.
  std::int64_t bytes_cached();

  // Hands back the dropped borrowed buffers that the device has finished with. Their owners' code
  // runs, so the caller holds no lock.
  void release_finished();
  // Goes on with the drops that were left for later. In a CallerScope it skips those that have to
  // wait for the whole context.
  void resume_drops();
  bool has_unfinished_drops() const { return has_postponed_ || has_releases_; }

 private:
  class PooledBuffer;
  class BorrowedBuffer;

  struct Release {
    std::vector<Event> after;
    std::function<void()> run;
  };

  // What is left of a buffer: a block of the pool, or else the way to hand it back.
  struct Dropped {
    Uses uses;
    bool is_lent = false;  // Whether work on streams that we don't know may use it.
    std::optional<MemoryBlock> block;
    std::size_t bytes = 0;
    std::function<void()> release;
  };

  static Dropped remains_of(DeviceBuffer& buffer);
  void drop(Dropped dropped) noexcept;
  void postpone(Dropped dropped);
  // Frees the block, or queues the release unless it can run at once.
  void retire(Dropped& dropped);
  bool try_to_cache(MemoryBlock block);

  MemoryBlock take_from_pool(std::size_t bytes, Stream stream);
  std::optional<MemoryBlock> take_cached(std::size_t bytes, Stream stream);
  void give_back(MemoryBlock block, StreamHandle stream);
  // These two need `pool_mutex_` to be held.
  void free(MemoryBlock block, StreamHandle stream);
  void shrink_cache(std::size_t limit);
  [[noreturn]] void refuse(std::size_t bytes) const;
  static std::vector<Event> last_events(Dropped& dropped);
  StreamHandle stream_after(Dropped& dropped) const;

  int index_;
  ContextHandle context_;
  Counters& counters_;
  std::size_t capacity_ = 0;
  PoolHandle pool_ = nullptr;
  StreamHandle free_stream_ = nullptr;  // Waits for a buffer's streams so that none of them has to.

  std::mutex pool_mutex_;        // Guards the three members below, which a trim resets.
  BlockCache cache_;             // Last used on the legacy stream.
  std::size_t freed_bytes_ = 0;  // In the driver's pool.
  std::size_t most_in_use_ = 0;

  std::mutex releases_mutex_;
  std::vector<Release> releases_;
  std::atomic<bool> has_releases_ = false;

  std::mutex postponed_mutex_;  // Never held during a call of the driver, whose threads take it.
  std::vector<Dropped> postponed_;
  std::atomic<bool> has_postponed_ = false;

  std::mutex pinned_mutex_;
  std::span<std::byte> pinned_;  // What is left of the last page.
};

}  // namespace serrate::detail::cuda_engine
