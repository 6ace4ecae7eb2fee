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

constexpr std::size_t kMaxSpares = 64;
constexpr std::size_t kMaxSpareBytes = 1 << 20;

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
      : memory_(memory), start_(memory.take_from_pool(size, stream)) {
    data = reinterpret_cast<void*>(start_ + guard_bytes());
    bytes = size;
    memory_.count_bytes(static_cast<std::int64_t>(bytes));
  }

  ~PooledBuffer() override {
    memory_.count_bytes(-static_cast<std::int64_t>(bytes));
    clean_up(memory_.context_, [this] {
      StreamHandle stream = memory_.stream_after(*this);
      if (poison_enabled()) check_guards(start_, bytes, stream);
      memory_.give_back({start_, bytes}, stream);
    });
  }

  void poison(Stream stream) const {
    check(driver().fill(start_, kPoison, bytes + 2 * kGuardBytes, stream.handle), "poison memory");
  }

 private:
  DeviceMemory& memory_;
  Address start_;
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

// Gives 0 if there is none of exactly that size. A larger one would hide overruns from sanitizers.
Address DeviceMemory::take_spare(std::size_t bytes) {
  const std::scoped_lock lock(spares_mutex_);
  const auto found = std::ranges::find(spares_.rbegin(), spares_.rend(), bytes, &Block::bytes);
  if (found == spares_.rend()) return 0;
  const Address start = found->start;
  spares_.erase(std::next(found).base());
  return start;
}

void DeviceMemory::give_back(Block block, StreamHandle stream) {
  if (stream == nullptr && block.bytes <= kMaxSpareBytes) {
    const std::scoped_lock lock(spares_mutex_);
    spares_.push_back(block);
    if (spares_.size() <= kMaxSpares) return;
    block = spares_.front();
    spares_.erase(spares_.begin());
  }
  driver().free(block.start, stream);
}

Address DeviceMemory::take_from_pool(std::size_t bytes, Stream stream) {
  if (bytes > capacity_) refuse(bytes);
  if (const Address spare = stream.is_legacy() ? take_spare(bytes) : 0) return spare;
  const std::size_t padded = std::max<std::size_t>(bytes + 2 * guard_bytes(), 1);
  Address start = 0;
  Result result = driver().allocate(&start, padded, pool_, stream.handle);
  if (result == kOutOfMemory) {
    trim();
    result = driver().allocate(&start, padded, pool_, stream.handle);
  }
  if (result == kOutOfMemory) {
    trim();  // The pool keeps what it took on the way to failing.
    refuse(bytes);
  }
  check(result, "allocate memory");
  return start;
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
    const std::scoped_lock lock(spares_mutex_);
    for (const Block& block : spares_) driver().free(block.start, nullptr);
    spares_.clear();
  }
  check(driver().context_synchronize(), "wait for the device");
  release_finished();
  check(driver().pool_trim(pool_, 0), "empty the memory pool");
  cached_ = 0;
}

void DeviceMemory::count_bytes(std::int64_t bytes) {
  counters_.count_bytes(bytes);
  std::int64_t cached = cached_;
  while (!cached_.compare_exchange_weak(cached, std::max<std::int64_t>(cached - bytes, 0))) {
  }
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
