// Gathers and bounds checks.
#include "cpu/interpreter/indexed.hpp"

#include <algorithm>
#include <cstring>

#include "cpu/runtime/isa.hpp"
#include "cpu/runtime/threads.hpp"

namespace serrate::detail::cpu {
namespace {

// About as many cache misses as a core can have outstanding.
constexpr std::int64_t kLinesAhead = 64;
// Beyond this many cache lines of a row, the hardware prefetcher takes over.
constexpr std::int64_t kMostLinesOfRow = 16;

std::int64_t integer_at(ValueRef operand, std::int64_t i) {
  return reinterpret_cast<const std::int64_t*>(operand.data)[i & operand.mask];
}

// Whether the first few indices lie so far apart that their elements will not be in the caches.
bool are_scattered(ValueRef indices, int size) {
  constexpr std::int64_t kCachedBytes = 8 << 20;
  constexpr int kSamples = 8;
  std::int64_t lowest = INT64_MAX;
  std::int64_t highest = 0;
  for (int i = 0; i < kSamples; ++i) {
    const std::int64_t index = integer_at(indices, i);
    if (index >= 0) lowest = std::min(lowest, index);
    highest = std::max(highest, index);
  }
  return highest - lowest > kCachedBytes / size;
}

}  // namespace

void check_indices(Indexer indexer, std::byte* to, ValueRef indices, ValueRef sizes,
                   std::int64_t count) {
  if (indices.mask == ValueRef::kArray && sizes.mask == ValueRef::kUniform &&
      kernels().copy_indices(to, indices.data, count, integer_at(sizes, 0))) {
    return;
  }
  const std::int64_t wrapping = wraps(indexer) ? -1 : 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t index = integer_at(indices, i);
    const std::int64_t size = integer_at(sizes, i);
    const std::int64_t wrapped = index + (index >> 63 & wrapping & size);
    if (wrapped < 0 || wrapped >= size) raise_fault(indexer, index, size);
    reinterpret_cast<std::int64_t*>(to)[i] = wrapped;
  }
}

void look_up(std::byte* to, const std::byte* table, int size, ValueRef indices,
             std::int64_t count) {
  const bool prefetches = count > 2 * kLinesAhead && are_scattered(indices, size);
  with_size(size, [=](auto bytes) {
    const auto copy = [=](std::int64_t i) {
      if (const std::int64_t index = integer_at(indices, i); index >= 0) {
        std::memcpy(to + i * bytes, table + index * bytes, bytes);
      } else {
        std::memset(to + i * bytes, 0, bytes);
      }
    };
    std::int64_t i = 0;
    for (; prefetches && i < count - kLinesAhead; ++i) {
      __builtin_prefetch(table +
                         std::max<std::int64_t>(integer_at(indices, i + kLinesAhead), 0) * bytes);
      copy(i);
    }
    for (; i < count; ++i) copy(i);
  });
}

void gather_strided_rows(std::byte* to, TableRows table, int size, std::int64_t stride,
                         const std::int64_t* ids, std::int64_t count) {
  with_size(size, [=](auto bytes) {
    const std::int64_t step = stride * size;
    for (std::int64_t i = 0; i < count; ++i) {
      std::byte* const row = to + i * table.bytes;
      if (ids[i] < 0) {
        std::memset(row, 0, table.bytes);
        continue;
      }
      const std::byte* from = table.data + ids[i] * table.pitch;
      for (std::byte* each = row; each < row + table.bytes; each += bytes, from += step) {
        std::memcpy(each, from, bytes);
      }
    }
  });
}

void gather_rows(std::byte* to, TableRows table, const std::int64_t* ids, std::int64_t count,
                 std::int64_t later) {
  const std::int64_t lines = std::min(divide_up(table.bytes, kLineBytes), kMostLinesOfRow);
  const std::int64_t ahead = kLinesAhead / lines;
  const auto copy = kernels().copy;
  for (std::int64_t i = 0; i < count; ++i, to += table.bytes) {
    if (i + ahead < count + later && ids[i + ahead] >= 0) {
      const std::byte* row = table.data + ids[i + ahead] * table.pitch;
      for (std::int64_t line = 0; line < lines; ++line) __builtin_prefetch(row + line * kLineBytes);
      __builtin_prefetch(row + table.bytes - 1);
    }
    if (ids[i] >= 0) {
      copy(to, table.data + ids[i] * table.pitch, table.bytes);
    } else {
      std::memset(to, 0, table.bytes);
    }
  }
}

}  // namespace serrate::detail::cpu
