// Which of its dropped blocks the CUDA engine hands out again. It needs no GPU.
#include "cuda/block_cache.hpp"

#include <random>

#include "check.hpp"

using serrate::detail::cuda_engine::Address;
using serrate::detail::cuda_engine::BlockCache;
using serrate::detail::cuda_engine::MemoryBlock;

namespace {

constexpr std::size_t kMiB = 1 << 20;

Address start_of(std::optional<MemoryBlock> block) { return block ? block->start : 0; }

void check_fits() {
  BlockCache cache;
  for (const MemoryBlock block :
       {MemoryBlock{1, 100}, {2, 100}, {3, 9 * kMiB}, {4, 10 * kMiB}, {5, 10 * kMiB + 1}}) {
    cache.add(block);
  }
  check(!cache.take(99) && !cache.take(101), "a small block fits only its own size");
  check(start_of(cache.take(100)) == 2, "the newest of equals goes first");
  check(start_of(cache.take(8 * kMiB)) == 3, "the tightest goes first");
  check(start_of(cache.take(8 * kMiB)) == 4, "a large block may be a quarter too large");
  check(!cache.take(8 * kMiB) && !cache.take(11 * kMiB), "but no more, and not too small");
  check(cache.bytes() == 10 * kMiB + 101, "the bytes that are left");
}

void check_bounds() {
  BlockCache cache;
  for (Address start = 1; start <= BlockCache::kMaxCount; ++start) {
    check(!cache.add({start, 8}), "there is room");
  }
  check(start_of(cache.add({1000, 8})) == 1, "one too many pushes out the oldest");
  check(!cache.evict(cache.bytes()), "nothing goes within the limit");
  check(start_of(cache.evict(cache.bytes() - 1)) == 2, "the oldest goes beyond it");
}

void check_that_new_sizes_settle() {
  BlockCache cache;
  std::mt19937 random(0);  // NOLINT(*-msc32-c,*-msc51-cpp,*-random-generator-seed)
  int misses = 0;
  for (int step = 0; step < 1000; ++step) {
    const std::size_t bytes = 100 * kMiB + random() % (20 * kMiB);
    const std::optional<MemoryBlock> block = cache.take(bytes);
    misses += block ? 0 : 1;
    cache.add(block.value_or(MemoryBlock{1, bytes}));
  }
  check(misses < 20, "only a batch larger than all before it needs a new block");
}

}  // namespace

int main() {
  check_fits();
  check_bounds();
  check_that_new_sizes_settle();
  return failures == 0 ? 0 : 1;
}
