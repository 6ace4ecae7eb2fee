// Takes the thread's cached arena, grows it if needed, and hands it back.
#include "cpu/runtime/scratch.hpp"

#include <cstdlib>
#include <utility>

#include "core/message.hpp"
#include "cpu/kernels.hpp"
#include "cpu/runtime/pool.hpp"

namespace serrate::detail::cpu {
namespace {

// Enough for any matmul. Only Programs with over a hundred live values need more.
constexpr std::int64_t kMaxCachedBytes = 2 << 20;

}  // namespace

void Scratch::Free::operator()(std::byte* data) const { std::free(data); }

Scratch::Arena& Scratch::cached() {
  thread_local Arena arena;
  return arena;
}

Scratch::Scratch(std::int64_t bytes) : arena_(std::exchange(cached(), {})) {
  if (arena_.bytes < bytes) {
    arena_.bytes = (bytes + kLineBytes - 1) & -kLineBytes;
    arena_.data.reset(static_cast<std::byte*>(std::aligned_alloc(kLineBytes, arena_.bytes)));
    if (!arena_.data) fail<MemoryError>("cannot allocate ", bytes, " bytes of scratch on cpu");
  }
  poison(data(), bytes);
}

Scratch::~Scratch() {
  if (arena_.bytes <= kMaxCachedBytes) cached() = std::move(arena_);
}

}  // namespace serrate::detail::cpu
