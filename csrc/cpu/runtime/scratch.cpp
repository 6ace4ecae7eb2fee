#include "cpu/runtime/scratch.hpp"

#include <cstdlib>
#include <utility>

#include "core/message.hpp"
#include "cpu/kernels.hpp"
#include "cpu/runtime/pool.hpp"

namespace serrate::detail::cpu {
namespace {

// Enough for any matmul. Only Programs with over a hundred live values need more.
constexpr std::int64_t kMaxKeptBytes = 2 << 20;

}  // namespace

void Scratch::Free::operator()(std::byte* data) const { std::free(data); }

Scratch::Block& Scratch::kept() {
  thread_local Block block;
  return block;
}

Scratch::Scratch(std::int64_t bytes) : block_(std::exchange(kept(), {})) {
  if (block_.bytes < bytes) {
    block_.bytes = (bytes + kLineBytes - 1) & -kLineBytes;
    block_.data.reset(static_cast<std::byte*>(std::aligned_alloc(kLineBytes, block_.bytes)));
    if (!block_.data) fail<MemoryError>("cannot allocate ", bytes, " bytes of scratch on cpu");
  }
  poison(data(), bytes);
}

Scratch::~Scratch() {
  if (block_.bytes <= kMaxKeptBytes) kept() = std::move(block_);
}

}  // namespace serrate::detail::cpu
