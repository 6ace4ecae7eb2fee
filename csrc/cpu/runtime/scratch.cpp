// Takes the thread's cached arena, grows it if needed, and hands it back.
#include "cpu/runtime/scratch.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "core/message.hpp"
#include "cpu/kernels.hpp"
#include "cpu/runtime/pool.hpp"

namespace serrate::detail::cpu {
namespace {

// Enough for any matmul. Only Programs with over a hundred live values need more.
constexpr std::int64_t kMaxCachedBytes = 2 << 20;

thread_local int held_count = 0;

}  // namespace

void Scratch::Free::operator()(std::byte* data) const { std::free(data); }

// A GEMM with an epilogue holds two at once.
Scratch::Arena& Scratch::cached(int nesting) {
  thread_local std::array<Arena, 2> arenas;
  return arenas[std::min(nesting, 1)];
}

Scratch::Scratch(std::int64_t bytes)
    : nesting_(held_count), arena_(std::exchange(cached(nesting_), {})) {
  if (arena_.bytes < bytes) {
    arena_.bytes = (bytes + kLineBytes - 1) & -kLineBytes;
    arena_.data.reset(static_cast<std::byte*>(std::aligned_alloc(kLineBytes, arena_.bytes)));
    if (!arena_.data) fail<MemoryError>("cannot allocate ", bytes, " bytes of scratch on cpu");
  }
  poison(data(), bytes);
  ++held_count;
}

Scratch::~Scratch() {
  --held_count;
  if (arena_.bytes <= kMaxCachedBytes) cached(nesting_) = std::move(arena_);
}

}  // namespace serrate::detail::cpu
