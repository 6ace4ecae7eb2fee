#include "opencl/memory.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "core/message.hpp"
#include "core/settings.hpp"

namespace serrate::detail::opencl_engine {
namespace {

constexpr std::int64_t kAlignment = 256;
constexpr std::int64_t kGuardBytes = kAlignment;
constexpr std::uint8_t kPoison = 0xfb;  // Huge as a float of any size, and nonzero as a bool.

constexpr std::size_t kMaxFillBytes = 1 << 22;
constexpr std::size_t kMaxFillCopyBytes = 1 << 30;

constexpr std::size_t kMaxCachedBlocks = 256;
constexpr std::int64_t kPoolShare = 4;  // The pool keeps at most a quarter of the device's memory.

// Every batch has a new size, so sizes are rounded up, by at most an eighth, to meet again.
std::int64_t size_class(std::int64_t bytes) {
  const auto power = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(bytes)));
  const std::int64_t step = std::max(kAlignment, power / 8);
  return std::max((bytes + step - 1) / step * step, kAlignment);
}

}  // namespace

class DeviceMemory::PooledBuffer final : public DeviceBuffer {
 public:
  PooledBuffer(DeviceMemory& memory, CachedBlock cached, std::int64_t size, std::int64_t guard)
      : memory_(memory), capacity_(cached.capacity) {
    block = std::move(cached.block);
    start = guard;
    bytes = size;
    data = reinterpret_cast<void*>(memory.next_address_.fetch_add(size_class(capacity_)));
    memory_.counters_.count_bytes(size);
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): the loader has opened if there is a buffer.
  ~PooledBuffer() override {
    memory_.counters_.count_bytes(-static_cast<std::int64_t>(bytes));
    if (is_forked_child()) return;
    if (start > 0) check_guards();
    memory_.give_back({std::move(block), capacity_});
  }

 private:
  // A destructor cannot throw, and memory that a kernel has overrun cannot be trusted.
  void check_guards() const {
    for (const Size offset : {Size{0}, start + bytes}) {
      std::array<std::uint8_t, kGuardBytes> guard = {};
      const Status status = loader().read(memory_.queue_.handle, block.get(), 1, offset,
                                          guard.size(), guard.data(), 0, nullptr, nullptr);
      if (status != kSuccess || std::ranges::count(guard, kPoison) == kGuardBytes) continue;
      std::fprintf(stderr, "serrate: something wrote outside an OpenCL buffer of %zu bytes\n",
                   bytes);
      std::abort();
    }
  }

  DeviceMemory& memory_;
  std::int64_t capacity_;
};

DeviceMemory::DeviceMemory(const Queue& queue, Counters& counters)
    : queue_(queue),
      counters_(counters),
      pool_limit_(queue.device.hardware.memory / kPoolShare),
      next_address_(kAlignment) {}

BufferPtr DeviceMemory::allocate(std::size_t bytes) {
  return allocate(bytes, poison_enabled() ? kGuardBytes : 0);
}

BufferPtr DeviceMemory::allocate_unguarded(std::size_t bytes) { return allocate(bytes, 0); }

BufferPtr DeviceMemory::allocate(std::size_t bytes, std::int64_t guard) {
  const Hardware& hardware = queue_.device.hardware;
  const std::int64_t largest = queue_.device.limits.allocation_bytes;
  if (std::cmp_greater(bytes, largest - 2 * guard)) {
    fail<MemoryError>("cannot allocate ", bytes, " bytes on ", hardware.device,
                      ", whose largest allocation is ", largest, " bytes");
  }
  const auto size = static_cast<std::int64_t>(bytes);
  const std::int64_t capacity = std::min(size_class(size + 2 * guard), largest);
  OwnedMemory block = take_cached(capacity);
  if (!block) block = take_new(capacity);
  if (!block) {
    empty();
    block = take_new(capacity);
  }
  if (!block) {
    fail<MemoryError>("cannot allocate ", bytes, " bytes on ", hardware.device, ", which has ",
                      hardware.memory, " bytes, of which serrate is using ",
                      counters_.bytes_in_use.load());
  }
  if (guard > 0) fill({block.get()}, kPoison, size + 2 * guard);
  return std::make_shared<PooledBuffer>(*this, CachedBlock{std::move(block), capacity}, size,
                                        guard);
}

OwnedMemory DeviceMemory::take_cached(std::int64_t capacity) {
  const std::scoped_lock lock(mutex_);
  const auto found =
      std::ranges::find(cache_.rbegin(), cache_.rend(), capacity, &CachedBlock::capacity);
  if (found == cache_.rend()) return nullptr;
  OwnedMemory block = std::move(found->block);
  cache_.erase(std::next(found).base());
  cached_ -= capacity;
  return block;
}

// Null if there is no room. Drivers find the memory only at a block's first use, and some grant
// more than they have, so it is counted here and touched at once.
OwnedMemory DeviceMemory::take_new(std::int64_t capacity) {
  const Loader& api = loader();
  if (counters_.bytes_in_use + cached_ + capacity > queue_.device.hardware.memory) return nullptr;
  Status status = kSuccess;
  OwnedMemory block(api.memory_create(queue_.context, kReadWrite, capacity, nullptr, &status));
  if (status == kSuccess) {
    status = api.fill(queue_.handle, block.get(), &kPoison, 1, 0, 1, 0, nullptr, nullptr);
  }
  if (is_out_of_memory(status)) return nullptr;
  check(status, "allocate memory");
  return block;
}

void DeviceMemory::give_back(CachedBlock cached) {
  if (cached.capacity > pool_limit_) return;
  const std::scoped_lock lock(mutex_);
  cached_ += cached.capacity;
  cache_.push_back(std::move(cached));
  while (cached_ > pool_limit_ || cache_.size() > kMaxCachedBlocks) {
    cached_ -= cache_.front().capacity;
    cache_.pop_front();
  }
}

void DeviceMemory::empty() {
  queue_.finish();  // The driver keeps a block for as long as queued work uses it.
  const std::scoped_lock lock(mutex_);
  cache_.clear();
  cached_ = 0;
}

void DeviceMemory::copy(Memory to, Memory from, std::size_t bytes) const {
  if (bytes == 0) return;
  const Address source = address_of(from);
  const Address target = address_of(to);
  check(loader().copy(queue_.handle, source.block, target.block, source.offset, target.offset,
                      bytes, 0, nullptr, nullptr),
        "copy memory");
}

// NVIDIA's driver hangs or fails in a fill of 2^31 bytes or more. So a driver fills only the start,
// and copies of that do the rest.
void DeviceMemory::fill(Address to, std::uint8_t byte, std::size_t bytes) const {
  if (bytes == 0) return;
  std::size_t done = std::min(bytes, kMaxFillBytes);
  check(loader().fill(queue_.handle, to.block, &byte, 1, to.offset, done, 0, nullptr, nullptr),
        "fill memory");
  while (done < bytes) {
    const std::size_t chunk = std::min({done, bytes - done, kMaxFillCopyBytes});
    check(loader().copy(queue_.handle, to.block, to.block, to.offset, to.offset + done, chunk, 0,
                        nullptr, nullptr),
          "fill memory");
    done += chunk;
  }
}

}  // namespace serrate::detail::opencl_engine
