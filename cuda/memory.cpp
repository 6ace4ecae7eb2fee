#include "cuda/memory.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <utility>

#include "core/caller.hpp"
#include "core/message.hpp"
#include "core/settings.hpp"

namespace serrate::detail::cuda_engine {
namespace {

constexpr std::size_t kGuardBytes = 256;  // Keeps the pool's alignment.
constexpr unsigned char kPoison = 0xfb;   // Huge as a float of any size, and nonzero as a bool.

constexpr std::size_t kLeastCacheLimit = 64 << 20;
constexpr std::size_t kCacheShare = 8;  // Of the device's memory.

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
    if (is_forked_child()) return;
    const bool is_cacheable = !lent_to_other_stream && history.only_on(Stream::kLegacyId);
    if (is_cacheable && !poison_enabled() && memory_.try_to_cache(block_)) return;
    Dropped dropped = remains_of(*this);
    dropped.block = block_;
    memory_.drop(std::move(dropped));
  }

  void poison(Stream stream) const {
    check(driver().fill(block_.start, kPoison, bytes + 2 * kGuardBytes, stream.handle),
          "poison memory");
  }

 private:
  DeviceMemory& memory_;
  MemoryBlock block_;
};

class DeviceMemory::BorrowedBuffer final : public DeviceBuffer {
 public:
  BorrowedBuffer(DeviceMemory& memory, std::function<void()> release)
      : memory_(memory), release_(std::move(release)) {}

  ~BorrowedBuffer() override {
    if (!release_ || is_forked_child()) return;
    const bool is_lent = lent_to_legacy_stream || lent_to_other_stream;
    if (owner_stream && !is_lent && history.only_on(*owner_stream)) {
      release_();
      return;
    }
    Dropped dropped = remains_of(*this);
    dropped.release = std::move(release_);
    memory_.drop(std::move(dropped));
  }

 private:
  DeviceMemory& memory_;
  std::function<void()> release_;
};

DeviceMemory::DeviceMemory(int index, int device, ContextHandle context, Counters& counters)
    : index_(index), context_(context), counters_(counters) {
  const Driver& api = driver();
  const ContextScope scope(context);
  const RelaxedCapture relaxed;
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
void DeviceMemory::give_back(MemoryBlock block, StreamHandle stream) {
  const std::scoped_lock lock(pool_mutex_);
  if (const auto surplus = stream == nullptr ? cache_.add(block) : block) free(*surplus, stream);
}

bool DeviceMemory::try_to_cache(MemoryBlock block) {
  const std::scoped_lock lock(pool_mutex_);
  if (cache_.is_full()) return false;
  cache_.add(block);
  return true;
}

void DeviceMemory::free(MemoryBlock block, StreamHandle stream) {
  driver().free(block.start, stream);
  freed_bytes_ += block.bytes;
}

void DeviceMemory::shrink_cache(std::size_t limit) {
  while (const std::optional<MemoryBlock> block = cache_.evict(limit)) free(*block, nullptr);
}

// If none fits, the pool is about to grow. Cached blocks may then add as much as was ever in use at
// once, within their share of the device, and the driver gets the rest to cut up.
std::optional<MemoryBlock> DeviceMemory::take_cached(std::size_t bytes, Stream stream) {
  const std::scoped_lock lock(pool_mutex_);
  most_in_use_ = std::max<std::size_t>(most_in_use_, counters_.bytes_in_use + bytes);
  if (const auto cached = stream.is_legacy() ? cache_.take(bytes) : std::nullopt) return cached;
  shrink_cache(std::max(kLeastCacheLimit, std::min(most_in_use_, capacity_ / kCacheShare)));
  freed_bytes_ -= std::min(freed_bytes_, bytes);
  return {};
}

MemoryBlock DeviceMemory::take_from_pool(std::size_t bytes, Stream stream) {
  if (bytes > capacity_) refuse(bytes);
  MemoryBlock block = {.bytes = std::max<std::size_t>(bytes + 2 * guard_bytes(), 1)};
  if (const std::optional<MemoryBlock> cached = take_cached(block.bytes, stream)) return *cached;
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
  const Stream stream = Stream::current(index_);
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
  buffer->history.add(Use::of(Stream::current(index_)), gpu::Access::write);
  return buffer;
}

BufferPtr DeviceMemory::allocate_from(Caller& caller, std::size_t bytes) {
  if (bytes > capacity_) refuse(bytes);
  std::shared_ptr<void> memory = caller.allocate(cuda(index_), std::max<std::size_t>(bytes, 1));
  void* const data = memory.get();
  if (data == nullptr) refuse(bytes);
  return borrow_from_caller(data, bytes, [owner = std::move(memory)]() mutable { owner.reset(); });
}

BufferPtr DeviceMemory::borrow_from_caller(void* data, std::size_t bytes,
                                           std::function<void()> release) {
  const Stream stream = Stream::current(index_);
  Use use = {stream};
  if (!stream.lasts) {
    const ContextScope scope(context_);
    if (!is_captured(stream.handle)) use.recorded();
  }
  auto buffer = std::make_shared<BorrowedBuffer>(*this, std::move(release));
  buffer->data = data;
  buffer->bytes = bytes;
  buffer->owner_stream = stream.id;
  buffer->history.add(use, gpu::Access::write);
  return buffer;
}

Buffer* DeviceMemory::allocate_pinned(std::size_t bytes) {
  constexpr std::size_t kPageBytes = 1 << 16;
  const std::scoped_lock lock(pinned_mutex_);
  if (pinned_.size() < bytes) {
    const RelaxedCapture relaxed;
    void* page = nullptr;
    check(driver().host_allocate(&page, kPageBytes, kMappedEverywhere), "allocate pinned memory");
    pinned_ = {static_cast<std::byte*>(page), kPageBytes};
    std::ranges::fill(pinned_, std::byte{0});
  }
  auto* const buffer = new DeviceBuffer;
  buffer->data = pinned_.data();  // With unified addressing, kernels use the host's address.
  buffer->bytes = bytes;
  buffer->is_unordered = true;
  pinned_ = pinned_.subspan(bytes);
  return buffer;
}

void DeviceMemory::share(DeviceBuffer& buffer, Stream stream) {
  if (stream.lasts && !stream.is_legacy() && is_captured(stream.handle)) {
    buffer.history.order_capture(stream, gpu::Access::write);
  } else {
    buffer.history.order(stream, gpu::Access::write);
  }
  if (buffer.owner_stream == stream.id) return;
  (stream.is_legacy() ? buffer.lent_to_legacy_stream : buffer.lent_to_other_stream) = true;
}

void DeviceMemory::keep_for_graph(DeviceBuffer& buffer, StreamHandle stream) {
  const Driver& api = driver();
  int status = kNotCapturing;
  std::uint64_t id = 0;
  GraphHandle graph = nullptr;
  check(api.capture_info(stream, &status, &id, &graph, nullptr, nullptr), "query a capture");
  if (graph == nullptr || buffer.last_capture.exchange(id + 1) == id + 1) return;

  struct GraphReference {
    DeviceMemory& memory;
    BufferPtr buffer;
  };
  // One of the driver's threads runs it, and may not call the driver.
  const auto let_go = [](void* pointer) {
    const std::unique_ptr<GraphReference> reference(static_cast<GraphReference*>(pointer));
    reference->memory.postpone({.release = [held = std::move(reference->buffer)] {}});
  };
  UserObjectHandle object = nullptr;
  check(api.object_create(&object, new GraphReference{*this, buffer.shared_from_this()}, let_go, 1,
                          kUnorderedDestructor),
        "keep a buffer for a graph");
  check(api.graph_retain(graph, object, 1, kMoveReference), "keep a buffer for a graph");
}

DeviceMemory::Dropped DeviceMemory::remains_of(DeviceBuffer& buffer) {
  Dropped dropped = {buffer.history.uses(), buffer.lent_to_other_stream, {}, buffer.bytes};
  if (buffer.lent_to_legacy_stream) dropped.uses.push_back({});
  return dropped;
}

// An owner's code may free memory, so it too runs in the relaxed mode.
void DeviceMemory::drop(Dropped dropped) noexcept try {
  const RelaxedCapture relaxed;
  clean_up(context_, [&] {
    if (dropped.is_lent || std::ranges::any_of(dropped.uses, &Use::is_out_of_reach)) {
      postpone(std::exchange(dropped, {}));
    } else {
      retire(dropped);
    }
  });
  if (dropped.release) dropped.release();
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): as in clean_up.
}

void DeviceMemory::postpone(Dropped dropped) {
  const std::scoped_lock lock(postponed_mutex_);
  postponed_.push_back(std::move(dropped));
  has_postponed_ = true;
}

void DeviceMemory::resume_drops() {
  if (!has_postponed_) return;
  std::vector<Dropped> waiting;
  {
    const std::scoped_lock lock(postponed_mutex_);
    waiting.swap(postponed_);
    has_postponed_ = false;
  }
  // A borrower's stream may be gone by now, so those wait for every stream of the context.
  if (current_caller() == nullptr && std::ranges::any_of(waiting, &Dropped::is_lent) &&
      !is_captured(reinterpret_cast<StreamHandle>(Stream::chosen()))) {
    Uses all;
    if (driver().context_record == nullptr) {
      check(driver().context_synchronize(), "wait for the device");
    } else {
      all.push_back({{.id = 0, .lasts = false}, new_event()});
      check(driver().context_record(context_, all[0].event.get()), "record an event");
    }
    for (Dropped& dropped : waiting) {
      if (std::exchange(dropped.is_lent, false)) dropped.uses = all;
    }
  }
  for (Dropped& dropped : waiting) drop(std::move(dropped));
}

void DeviceMemory::retire(Dropped& dropped) {
  if (dropped.block) {
    StreamHandle stream = stream_after(dropped);
    if (poison_enabled()) check_guards(dropped.block->start, dropped.bytes, stream);
    return give_back(*dropped.block, stream);
  }
  std::vector<Event> events = last_events(dropped);
  if (std::ranges::all_of(events, has_happened)) return;
  const std::scoped_lock lock(releases_mutex_);
  releases_.push_back({std::move(events), std::exchange(dropped.release, nullptr)});
  has_releases_ = true;
}

// Events that together cover all the work that is not known to be done.
std::vector<Event> DeviceMemory::last_events(Dropped& dropped) {
  std::vector<Event> events;
  for (Use& use : dropped.uses) {
    const bool idle = !use.event && driver().stream_query(use.stream.handle) != kNotReady;
    if (!idle) events.push_back(use.recorded());
  }
  return events;
}

// A stream on which all the work on a dropped buffer comes first. If that can be the stream that
// did the work, the pool can hand the memory to it again at once.
StreamHandle DeviceMemory::stream_after(Dropped& dropped) const {
  const Stream first = dropped.uses.empty() ? Stream{} : dropped.uses[0].stream;
  const auto is_on_first = [&first](const Use& use) { return use.stream.id == first.id; };
  if (std::ranges::all_of(dropped.uses, is_on_first)) {
    // A stream that doesn't last is known to exist only while this thread has chosen it.
    const auto handle = reinterpret_cast<std::uintptr_t>(first.handle);
    const bool exists = first.lasts || (handle != 0 && handle == Stream::chosen());
    if (exists && !is_captured(first.handle) &&
        (first.lasts || Stream::of(handle).id == first.id)) {
      return first.handle;
    }
  }
  for (const Event& event : last_events(dropped)) {
    check(driver().stream_wait(free_stream_, event.get(), 0), "order two streams");
  }
  return free_stream_;
}

void DeviceMemory::trim() {
  resume_drops();
  {
    const std::scoped_lock lock(pool_mutex_);
    shrink_cache(0);
    freed_bytes_ = most_in_use_ = 0;
  }
  check(driver().context_synchronize(), "wait for the device");
  release_finished();
  check(driver().pool_trim(pool_, 0), "empty the memory pool");
}

std::int64_t DeviceMemory::bytes_cached() {
  const std::scoped_lock lock(pool_mutex_);
  return static_cast<std::int64_t>(cache_.bytes() + freed_bytes_);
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
