// Which of its dropped blocks the CUDA engine hands out again. It needs no GPU.
#include "cuda/block_cache.hpp"

#include <random>

#include "check.hpp"

using serrate::detail::cuda_engine::Address;
using serrate::detail::cuda_engine::Block;
using serrate::detail::cuda_engine::Spares;

namespace {

constexpr std::size_t kMiB = 1 << 20;

Address start_of(std::optional<Block> block) { return block ? block->start : 0; }

void check_fits() {
  Spares spares;
  for (const Block block :
       {Block{1, 100}, {2, 100}, {3, 9 * kMiB}, {4, 10 * kMiB}, {5, 10 * kMiB + 1}}) {
    spares.add(block);
  }
  check(!spares.take(99) && !spares.take(101), "a small block fits only its own size");
  check(start_of(spares.take(100)) == 2, "the newest of equals goes first");
  check(start_of(spares.take(8 * kMiB)) == 3, "the tightest goes first");
  check(start_of(spares.take(8 * kMiB)) == 4, "a large block may be a quarter too large");
  check(!spares.take(8 * kMiB) && !spares.take(11 * kMiB), "but no more, and not too small");
  check(spares.bytes() == 10 * kMiB + 101, "the bytes that are left");
}

void check_bounds() {
  Spares spares;
  for (Address start = 1; start <= Spares::kMaxCount; ++start) {
    check(!spares.add({start, 8}), "there is room");
  }
  check(start_of(spares.add({1000, 8})) == 1, "one too many pushes out the oldest");
  check(!spares.evict(spares.bytes()), "nothing goes within the limit");
  check(start_of(spares.evict(spares.bytes() - 1)) == 2, "the oldest goes beyond it");
}

void check_that_new_sizes_settle() {
  Spares spares;
  std::mt19937 random(0);  // NOLINT(*-msc32-c,*-msc51-cpp,*-random-generator-seed)
  int misses = 0;
  for (int step = 0; step < 1000; ++step) {
    const std::size_t bytes = 100 * kMiB + random() % (20 * kMiB);
    const std::optional<Block> block = spares.take(bytes);
    misses += block ? 0 : 1;
    spares.add(block.value_or(Block{1, bytes}));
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
