// The host's side of kernel arguments.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/buffer.hpp"
#include "core/small_vector.hpp"
#include "program/launch.hpp"

namespace serrate::detail::gpu {

using i64 = std::int64_t;
using u64 = std::uint64_t;

#include "gpu/codegen/kernels/arguments.h"

constexpr i64 divide_up(i64 a, i64 b) { return (a + b - 1) / b; }

// `value` is at least 1.
inline Divisor divisor(i64 value) {
  __extension__ using Wide = unsigned __int128;
  const auto shift = static_cast<u64>(std::bit_width(static_cast<u64>(value - 1)));
  const Wide excess = (Wide{1} << shift) - value;
  return {value, static_cast<u64>((excess << 64) / value) + 1, shift};
}

enum class Access : std::uint8_t { read, write };

// Bytes passed by value, or else an address in a buffer. A null buffer gives a null pointer.
struct Argument {
  std::span<const std::byte> value;
  Memory memory;
  Access access = Access::read;
};

// The most 64-bit parameters that an engine makes of an address in a buffer.
inline constexpr int kBufferWords = 2;

using Arguments = SmallVector<Argument, 10>;

// Refers to `value`, which is read at each launch.
template <class T>
Argument by_value(const T& value) {
  return {.value = std::as_bytes(std::span(&value, 1))};
}
template <class T>
Argument by_value(const T&& value) = delete;

inline Argument reads(Memory memory) { return {.memory = memory}; }
inline Argument reads(const BufferPtr& buffer) { return reads(Memory{buffer.get()}); }
inline Argument writes(Memory memory) { return {.memory = memory, .access = Access::write}; }
inline Argument writes(const BufferPtr& buffer) { return writes(Memory{buffer.get()}); }

inline Argument offsets_of(const Segmentation& batch) {
  return batch.segments != nullptr ? reads(batch.segments->offsets) : reads(Memory{});
}

// Buffers that an engine allocates start at a multiple of 16 bytes.
inline bool is_aligned(Memory memory, int alignment) {
  return reinterpret_cast<std::uintptr_t>(memory.address()) % alignment == 0;
}

inline Arguments join(Arguments first, const Arguments& rest) {
  for (const Argument& argument : rest) first.push_back(argument);
  return first;
}

}  // namespace serrate::detail::gpu
