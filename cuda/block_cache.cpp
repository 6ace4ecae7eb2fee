#include "cuda/block_cache.hpp"

namespace serrate::detail::cuda_engine {

std::optional<MemoryBlock> BlockCache::take(std::size_t bytes) {
  std::size_t most = bytes > kMaxSmallBytes ? bytes + bytes / 4 : bytes;
  std::optional<std::size_t> best;
  // Among equals the newest wins, as the likeliest to be in cache.
  for (std::size_t i = blocks_.size(); i-- > 0;) {
    const std::size_t size = blocks_[i].bytes;
    if (size < bytes || size > most) continue;
    best = i;
    if (size == bytes) break;
    most = size - 1;
  }
  return best ? std::optional(remove(*best)) : std::nullopt;
}

std::optional<MemoryBlock> BlockCache::add(MemoryBlock block) {
  blocks_.push_back(block);
  bytes_ += block.bytes;
  return blocks_.size() > kMaxCount ? std::optional(remove(0)) : std::nullopt;
}

std::optional<MemoryBlock> BlockCache::evict(std::size_t limit) {
  return bytes_ > limit ? std::optional(remove(0)) : std::nullopt;
}

MemoryBlock BlockCache::remove(std::size_t index) {
  const MemoryBlock block = blocks_[index];
  blocks_.erase(blocks_.begin() + static_cast<std::ptrdiff_t>(index));
  bytes_ -= block.bytes;
  return block;
}

}  // namespace serrate::detail::cuda_engine
