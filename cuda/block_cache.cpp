#include "cuda/block_cache.hpp"

namespace serrate::detail::cuda_engine {

std::optional<Block> Spares::take(std::size_t bytes) {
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

std::optional<Block> Spares::add(Block block) {
  blocks_.push_back(block);
  bytes_ += block.bytes;
  return blocks_.size() > kMaxCount ? std::optional(remove(0)) : std::nullopt;
}

std::optional<Block> Spares::evict(std::size_t limit) {
  return bytes_ > limit ? std::optional(remove(0)) : std::nullopt;
}

Block Spares::remove(std::size_t index) {
  const Block block = blocks_[index];
  blocks_.erase(blocks_.begin() + static_cast<std::ptrdiff_t>(index));
  bytes_ -= block.bytes;
  return block;
}

}  // namespace serrate::detail::cuda_engine
