// Size classes, huge pages, eviction, and the guard bytes of SERRATE_POISON=1.
#include "cpu/runtime/pool.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "core/message.hpp"
#include "core/settings.hpp"
#include "cpu/kernels.hpp"
#include "cpu/runtime/host.hpp"

// AddressSanitizer knows only where an allocation ends, so it is told which part is the buffer.
#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes)
#endif

namespace serrate::detail::cpu {
namespace {

constexpr std::size_t kSmallestMapped = std::size_t{128} << 10;
constexpr std::size_t kLargestPage = std::size_t{64} << 10;  // Of ordinary pages, on any system.
constexpr std::size_t kHugePage = std::size_t{2} << 20;
constexpr std::size_t kMaxCapacity = std::size_t{4} << 30;
constexpr std::size_t kMaxIdleAllocations = 256;

constexpr std::size_t kGuardBytes = kLineBytes;
constexpr std::byte kGuard{0xa5};

// `unit` is a power of two.
std::size_t round_up(std::size_t value, std::size_t unit) { return (value + unit - 1) & -unit; }

std::byte* align_up(void* address, std::size_t unit) {
  return static_cast<std::byte*>(address) + -reinterpret_cast<std::uintptr_t>(address) % unit;
}

// Eight size classes per power of two, so that batches of similar size reuse allocations.
std::size_t size_class(std::size_t bytes) {
  return round_up(bytes, std::max(std::bit_floor(bytes) / 8, kLargestPage));
}

void* map_pages(std::size_t bytes) {
  // A huge page must be aligned to its size, so map one too many and trim both ends.
  const std::size_t extra = bytes >= kHugePage ? kHugePage : 0;
  void* mapped =
      mmap(nullptr, bytes + extra, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  if (extra == 0) return mapped;

  std::byte* data = align_up(mapped, kHugePage);
  const std::size_t before = data - static_cast<std::byte*>(mapped);
  if (before > 0) munmap(mapped, before);
  munmap(data + bytes, extra - before);
#if defined(MADV_HUGEPAGE)
  madvise(data, bytes, MADV_HUGEPAGE);
#endif
  return data;
}

void unmap_pages(void* data, std::size_t bytes) {
  ASAN_UNPOISON_MEMORY_REGION(data, bytes);
  munmap(data, bytes);
}

}  // namespace

void poison(void* data, std::size_t bytes) {
  if (poison_enabled()) std::memset(data, 0xff, bytes);
}

class Pool::PooledBuffer final : public Buffer {
 public:
  PooledBuffer(Pool& pool, std::size_t size) : pool_(pool), guarded_(poison_enabled()) {
    const std::size_t guard = guarded_ ? kGuardBytes : 0;
    const bool fits = size <= pool.room();
    if (fits) allocation_ = pool.take(size + 2 * guard);
    if (allocation_.data == nullptr) {
      pool.empty();
      if (fits) allocation_ = pool.take(size + 2 * guard);
    }
    if (allocation_.data == nullptr) {
      fail<MemoryError>("cannot allocate ", size, " bytes on cpu, which has ", pool.limit_,
                        " with ", pool.counters_.bytes_in_use.load(), " in use by serrate",
                        fits ? ". The system refused, as it does past ulimit -v." : ".");
    }
    data = align_up(allocation_.data, kLineBytes) + guard;
    bytes = size;
    ASAN_POISON_MEMORY_REGION(allocation_.data, allocation_.bytes);
    ASAN_UNPOISON_MEMORY_REGION(align_up(allocation_.data, kLineBytes), bytes + 2 * guard);
    pool.counters_.count_bytes(static_cast<std::int64_t>(bytes));
    if (guarded_) {
      poison(data, bytes);
      for (std::byte* each : guards()) std::fill_n(each, kGuardBytes, kGuard);
    }
  }

  ~PooledBuffer() override {
    if (guarded_) check_guards();
    pool_.counters_.count_bytes(-static_cast<std::int64_t>(bytes));
    pool_.give_back(allocation_);
  }

 private:
  std::array<std::byte*, 2> guards() const {
    auto* first = static_cast<std::byte*>(data);
    return {first - kGuardBytes, first + bytes};
  }

  // A destructor cannot throw, and memory is already corrupt.
  void check_guards() const {
    for (const std::byte* each : guards()) {
      if (std::count(each, each + kGuardBytes, kGuard) == kGuardBytes) continue;
      std::fprintf(stderr, "serrate: something wrote outside a cpu buffer of %zu bytes\n", bytes);
      std::abort();
    }
  }

  Pool& pool_;
  Allocation allocation_;
  bool guarded_;
};

Pool::Pool(Counters& counters)
    : counters_(counters),
      limit_(usable_memory() + swap_bytes()),
      capacity_(std::min<std::size_t>(usable_memory() / 8, kMaxCapacity)) {
  idle_.reserve(kMaxIdleAllocations);  // So that freeing never allocates.
}

BufferPtr Pool::allocate(std::size_t bytes) { return std::make_shared<PooledBuffer>(*this, bytes); }

void Pool::empty() {
  const std::lock_guard lock(mutex_);
  while (!idle_.empty()) evict_oldest();
}

std::int64_t Pool::bytes_cached() {
  const std::lock_guard lock(mutex_);
  return static_cast<std::int64_t>(idle_bytes_);
}

std::size_t Pool::room() const {
  return limit_ - std::min<std::size_t>(counters_.bytes_in_use.load(), limit_);
}

Pool::Allocation Pool::take(std::size_t bytes) {
  // Aligning by hand uses malloc's per-thread cache, which aligned_alloc bypasses.
  const std::size_t padded = bytes + kLineBytes;
  if (padded < kSmallestMapped) return {std::malloc(padded), padded};

  bytes = size_class(bytes);
  {
    const std::lock_guard lock(mutex_);
    // The newest is the likeliest to be in a cache still.
    const auto found = std::ranges::find(idle_.rbegin(), idle_.rend(), bytes, &Allocation::bytes);
    if (found != idle_.rend()) {
      const Allocation allocation = *found;
      idle_.erase(std::next(found).base());
      idle_bytes_ -= bytes;
      return allocation;
    }
    while (!idle_.empty() && idle_bytes_ + bytes > room()) evict_oldest();
  }
  return {map_pages(bytes), bytes};
}

void Pool::give_back(Allocation allocation) noexcept {
  ASAN_POISON_MEMORY_REGION(allocation.data, allocation.bytes);
  if (allocation.bytes < kSmallestMapped) {
    std::free(allocation.data);
  } else if (allocation.bytes > capacity_) {
    unmap_pages(allocation.data, allocation.bytes);
  } else {
    const std::lock_guard lock(mutex_);
    while (idle_bytes_ + allocation.bytes > capacity_ || idle_.size() == kMaxIdleAllocations)
      evict_oldest();
    idle_.push_back(allocation);
    idle_bytes_ += allocation.bytes;
  }
}

void Pool::evict_oldest() noexcept {
  unmap_pages(idle_.front().data, idle_.front().bytes);
  idle_bytes_ -= idle_.front().bytes;
  idle_.erase(idle_.begin());
}

}  // namespace serrate::detail::cpu
