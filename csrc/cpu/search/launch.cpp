// A binary search with no branch on the keys. Each round waits for a load, so several values go
// through the rounds together.
#include <array>
#include <bit>
#include <type_traits>

#include "cpu/families.hpp"
#include "cpu/runtime/threads.hpp"

namespace serrate::detail::cpu {
namespace {

constexpr int kSearchesAtOnce = 8;

template <bool kPassesEquals, class T>
bool comes_before(T key, T value) {
  if constexpr (std::is_floating_point_v<T>) {
    // NOLINTNEXTLINE(misc-redundant-expression,readability-implicit-bool-conversion)
    return kPassesEquals ? (key <= value) | (value != value) : !(key >= value) & (key == key);
  }
  return kPassesEquals ? key <= value : key < value;
}

template <int kCount, bool kPassesEquals, class T>
void search_together(const T* sorted, std::int64_t length, const T* values, std::int64_t* places) {
  // A value's place is from its cursor to `length` beyond that.
  std::array<std::int64_t, kCount> cursors = {};
  for (; length > 0; length /= 2) {
    const std::int64_t step = (length + 1) / 2;
#pragma GCC unroll kSearchesAtOnce
    for (int i = 0; i < kCount; ++i) {
      const bool passes = comes_before<kPassesEquals>(sorted[cursors[i] + step - 1], values[i]);
      cursors[i] += step & -std::int64_t{passes};
    }
  }
  std::ranges::copy(cursors, places);
}

template <class T, bool kPassesEquals>
void search_part(const SearchLaunch& launch, Range part) {
  const auto* sorted = reinterpret_cast<const T*>(launch.sorted.address());
  const auto* values = reinterpret_cast<const T*>(launch.values.address());
  auto* places = reinterpret_cast<std::int64_t*>(launch.places.address());
  std::int64_t i = part.begin;
  for (; i + kSearchesAtOnce <= part.end; i += kSearchesAtOnce) {
    search_together<kSearchesAtOnce, kPassesEquals>(sorted, launch.length, values + i, places + i);
  }
  for (; i < part.end; ++i) {
    search_together<1, kPassesEquals>(sorted, launch.length, values + i, places + i);
  }
}

template <class T>
void search_all(const SearchLaunch& launch) {
  const auto search = launch.passes_equals ? search_part<T, true> : search_part<T, false>;
  const auto rounds = static_cast<std::int64_t>(std::bit_width<std::uint64_t>(launch.length));
  const std::int64_t parts = task_count(4 * rounds * launch.count);
  share_tasks(parts, [&](Tasks& tasks) {
    while (const auto task = tasks.take()) search(launch, part_of(launch.count, parts, *task));
  });
}

}  // namespace

void run_search(const SearchLaunch& launch) {
  switch (launch.dtype) {
    case DType::float32: return search_all<float>(launch);
    case DType::float64: return search_all<double>(launch);
    case DType::int32: return search_all<std::int32_t>(launch);
    case DType::uint32: return search_all<std::uint32_t>(launch);
    case DType::int64: return search_all<std::int64_t>(launch);
    default: return search_all<std::uint64_t>(launch);
  }
}

}  // namespace serrate::detail::cpu
