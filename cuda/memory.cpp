#include "cuda/memory.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <utility>

#include "core/message.hpp"
#include "core/settings.hpp"

namespace serrate::detail::cuda_engine {
namespace {

constexpr std::size_t kGuardBytes = 256;  // Keeps the pool's alignment.
constexpr unsigned char kPoison = 0xfb;   // Huge as a float of any size, and nonzero as a bool.

constexpr std::size_t kLeastSpareLimit = 64 << 20;
constexpr std::size_t kSpareShare = 8;  // Of the device's memory.

std::size_t guard_bytes() { return poison_enabled() ? kGuardBytes : 0; }

// A destructor cannot throw, and memory that a kernel has overrun cannot be trusted.
void check_guards(Address start, std::size_t bytes, StreamHandle stream) {
  std::array<unsigned char, 2 * kGuardBytes> guards = {};
  const Driver& api = driver();
  check(api.download(guards.data(), start, kGuardBytes, stream), "read guard bytes");
  check(api.download(&guards[kGuardBytes], start + kGuardBytes + bytes, kGuardBytes, stream),
        "read guard bytes");
  check(api.stream_synchronize(stream), "read guard bytes");
  if (std::ranges::count(guards, kPoison) == std::ssize(guards)) return;
  std::fprintf(stderr, "serrate: something wrote outside a CUDA buffer of %zu bytes\n", bytes);
  std::abort();
}

}  // namespace

class DeviceMemory::PooledBuffer final : public DeviceBuffer {
 public:
  PooledBuffer(DeviceMemory& memory, std::size_t size, Stream stream)
      : memory_(memory), block_(memory.take_from_pool(size, stream)) {
    data = reinterpret_cast<void*>(block_.start + guard_bytes());
    bytes = size;
    memory_.counters_.count_bytes(static_cast<std::int64_t>(bytes));
  }

  ~PooledBuffer() override {
    memory_.counters_.count_bytes(-static_cast<std::int64_t>(bytes));
    clean_up(memory_.context_, [this] {
      StreamHandle stream = memory_.stream_after(*this);
      if (poison_enabled()) check_guards(block_.start, bytes, stream);
      memory_.give_back(block_, stream);
    });
  }

  void poison(Stream stream) const {
    check(driver().fill(block_.start, kPoison, bytes + 2 * kGuardBytes, stream.handle),
          "poison memory");
  }

 private:
  DeviceMemory& memory_;
  Block block_;
};

class DeviceMemory::BorrowedBuffer final : public DeviceBuffer {
 public:
  BorrowedBuffer(DeviceMemory& memory, std::function<void()> release)
      : memory_(memory), release_(std::move(release)) {}

  ~BorrowedBuffer() override {
    if (!release_ || is_forked_child()) return;
    clean_up(memory_.context_, [this] {
      std::vector<Event> events = memory_.last_events(*this);
      if (std::ranges::all_of(events, has_happened)) return;
      const std::scoped_lock lock(memory_.releases_mutex_);
      memory_.releases_.push_back({std::move(events), std::exchange(release_, nullptr)});
      memory_.has_releases_ = true;
    });
    if (release_) release_();
  }

 private:
  DeviceMemory& memory_;
  std::function<void()> release_;
};

DeviceMemory::DeviceMemory(int index, int device, ContextHandle context, Counters& counters)
    : index_(index), context_(context), counters_(counters) {
  const Driver& api = driver();
  const ContextScope scope(context);
  const PoolProperties properties = {.device = device};
  check(api.device_memory(&capacity_, device), "measure the device's memory");
  check(api.pool_create(&pool_, &properties), "create a memory pool");
  // By default a pool gives its memory back at every synchronization.
  std::uint64_t threshold = std::numeric_limits<std::uint64_t>::max();
  check(api.pool_set(pool_, kReleaseThreshold, &threshold), "configure the memory pool");
  check(api.stream_create(&free_stream_, kNonBlockingStream), "create a stream");
}

void DeviceMemory::refuse(std::size_t bytes) const {
  fail<MemoryError>("cannot allocate ", bytes, " bytes on ", cuda(index_), ", which has ",
                    capacity_, " bytes, of which serrate is using ", counters_.bytes_in_use.load());
}

// Work on the legacy stream is in order, so its blocks can be used there again at once.
void DeviceMemory::give_back(Block block, StreamHandle stream) {
  const std::scoped_lock lock(pool_mutex_);
  if (const auto surplus = stream == nullptr ? spares_.add(block) : block) free(*surplus, stream);
}

void DeviceMemory::free(Block block, StreamHandle stream) {
  driver().free(block.start, stream);
  freed_bytes_ += block.bytes;
}

void DeviceMemory::free_spares(std::size_t limit) {
  while (const std::optional<Block> block = spares_.evict(limit)) free(*block, nullptr);
}

// If none fits, the pool is about to grow. Spares may then add as much as was ever in use at once,
// within their share of the device, and the driver gets the rest to cut up.
std::optional<Block> DeviceMemory::take_spare(std::size_t bytes, Stream stream) {
  const std::scoped_lock lock(pool_mutex_);
  most_in_use_ = std::max<std::size_t>(most_in_use_, counters_.bytes_in_use + bytes);
  if (const auto spare = stream.is_legacy() ? spares_.take(bytes) : std::nullopt) return spare;
  free_spares(std::max(kLeastSpareLimit, std::min(most_in_use_, capacity_ / kSpareShare)));
  freed_bytes_ -= std::min(freed_bytes_, bytes);
  return {};
}

Block DeviceMemory::take_from_pool(std::size_t bytes, Stream stream) {
  if (bytes > capacity_) refuse(bytes);
  Block block = {.bytes = std::max<std::size_t>(bytes + 2 * guard_bytes(), 1)};
  if (const std::optional<Block> spare = take_spare(block.bytes, stream)) return *spare;
  Result result = driver().allocate(&block.start, block.bytes, pool_, stream.handle);
  if (result == kOutOfMemory) {
    trim();
    result = driver().allocate(&block.start, block.bytes, pool_, stream.handle);
  }
  if (result == kOutOfMemory) {
    trim();  // The pool keeps what it took on the way to failing.
    refuse(bytes);
  }
  check(result, "allocate memory");
  return block;
}

BufferPtr DeviceMemory::allocate(std::size_t bytes) {
  const Stream stream = Stream::current();
  auto buffer = std::make_shared<PooledBuffer>(*this, bytes, stream);
  if (poison_enabled()) buffer->poison(stream);
  // The memory is not ours until the stream gets this far.
  buffer->history.add(Use::of(stream), gpu::Access::write);
  return buffer;
}

BufferPtr DeviceMemory::borrow(void* data, std::size_t bytes, std::function<void()> release) {
  auto buffer = std::make_shared<BorrowedBuffer>(*this, std::move(release));
  buffer->data = data;
  buffer->bytes = bytes;
  buffer->history.add(Use::of(Stream::current()), gpu::Access::write);
  return buffer;
}

void DeviceMemory::share(DeviceBuffer& buffer, Stream stream) {
  buffer.history.order(stream, gpu::Access::write);
  (stream.is_legacy() ? buffer.lent_to_legacy_stream : buffer.lent_to_other_stream) = true;
}

std::vector<Event> DeviceMemory::last_events(DeviceBuffer& buffer) const {
  if (!buffer.lent_to_other_stream) {
    if (buffer.lent_to_legacy_stream) buffer.history.add(Use{}, gpu::Access::read);
    return buffer.history.pending();
  }
  // The borrower's stream may be gone by now, so wait for every stream of the context.
  if (driver().context_record == nullptr) {
    check(driver().context_synchronize(), "wait for the device");
    return {};
  }
  const Event event = new_event();
  check(driver().context_record(context_, event.get()), "record an event");
  return {event};
}

// A stream on which all the work on a dropped buffer comes first. If that can be the stream that
// did the work, the pool can hand the memory to it again at once.
StreamHandle DeviceMemory::stream_after(DeviceBuffer& buffer) const {
  if (!buffer.lent_to_other_stream) {
    if (buffer.history.only_on(Stream::kLegacyId)) return nullptr;
    if (!buffer.lent_to_legacy_stream) {
      const Stream stream = Stream::current();
      if (buffer.history.only_on(stream.id)) return stream.handle;
    }
  }
  for (const Event& event : last_events(buffer)) {
    check(driver().stream_wait(free_stream_, event.get(), 0), "order two streams");
  }
  return free_stream_;
}

void DeviceMemory::trim() {
  {
    const std::scoped_lock lock(pool_mutex_);
    free_spares(0);
    freed_bytes_ = most_in_use_ = 0;
  }
  check(driver().context_synchronize(), "wait for the device");
  release_finished();
  check(driver().pool_trim(pool_, 0), "empty the memory pool");
}

std::int64_t DeviceMemory::bytes_cached() {
  const std::scoped_lock lock(pool_mutex_);
  return static_cast<std::int64_t>(spares_.bytes() + freed_bytes_);
}

void DeviceMemory::release_finished() {
  if (!has_releases_) return;
  std::vector<Release> finished;
  {
    const std::scoped_lock lock(releases_mutex_);
    const auto done = std::ranges::partition(releases_, [](const Release& release) {
      return !std::ranges::all_of(release.after, has_happened);
    });
    std::ranges::move(done, std::back_inserter(finished));
    releases_.erase(done.begin(), done.end());
    has_releases_ = !releases_.empty();
  }
  for (const Release& release : finished) release.run();
}

}  // namespace serrate::detail::cuda_engine
