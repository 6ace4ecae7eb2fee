// A binary search with no branch on the keys. Each round waits for a load, so several values go
// through the rounds together. Integers of a small range are each searched for once.
#include <algorithm>
#include <array>
#include <bit>
#include <type_traits>
#include <vector>

#include "cpu/families.hpp"
#include "cpu/runtime/threads.hpp"

namespace serrate::detail::cpu {
namespace {

constexpr int kSearchesAtOnce = 8;
constexpr std::int64_t kMostTabulated = 1 << 16;
constexpr std::int64_t kLeastUsesOfTable = 8;  // Values for each entry.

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

template <bool kPassesEquals, class T>
void search_each(const T* sorted, std::int64_t length, const T* values, std::int64_t* places,
                 Range part) {
  std::int64_t i = part.begin;
  for (; i + kSearchesAtOnce <= part.end; i += kSearchesAtOnce) {
    search_together<kSearchesAtOnce, kPassesEquals>(sorted, length, values + i, places + i);
  }
  for (; i < part.end; ++i)
    search_together<1, kPassesEquals>(sorted, length, values + i, places + i);
}

// The integers from the first key to the last, or none if a table of their places would not pay.
template <class T>
std::vector<T> integers_to_tabulate(T first, T last, std::int64_t count) {
  if constexpr (std::is_integral_v<T>) {
    const std::uint64_t span = static_cast<std::uint64_t>(last) - static_cast<std::uint64_t>(first);
    const std::uint64_t most = std::min(kMostTabulated, count / kLeastUsesOfTable);
    if (first <= last && span < most) {
      std::vector<T> integers(span + 1);
      for (std::uint64_t i = 0; i <= span; ++i) integers[i] = first + static_cast<T>(i);
      return integers;
    }
  }
  return {};
}

template <class T>
void search_all(const SearchLaunch& launch) {
  const auto* sorted = reinterpret_cast<const T*>(launch.sorted.address());
  const auto* values = reinterpret_cast<const T*>(launch.values.address());
  auto* places = reinterpret_cast<std::int64_t*>(launch.places.address());
  const std::int64_t length = launch.length;
  const auto search = launch.passes_equals ? search_each<true, T> : search_each<false, T>;

  const T first = sorted[0];
  const T last = sorted[length - 1];
  const std::vector<T> integers = integers_to_tabulate(first, last, launch.count);
  std::vector<std::int64_t> table(integers.size());
  search(sorted, length, integers.data(), table.data(), {0, std::ssize(table)});
  const auto look_up = [=, entries = table.data()](T value) {
    const std::int64_t place =
        entries[static_cast<std::size_t>(std::clamp(value, first, last) - first)];
    return (value > last ? length : place) & -std::int64_t{value >= first};
  };

  const auto rounds = static_cast<std::int64_t>(std::bit_width<std::uint64_t>(length));
  const std::int64_t parts = task_count(4 * (table.empty() ? rounds : 1) * launch.count);
  share_tasks(parts, [&](Tasks& tasks) {
    while (const auto task = tasks.take()) {
      const Range part = part_of(launch.count, parts, *task);
      if (table.empty()) {
        search(sorted, length, values, places, part);
      } else {
        std::transform(values + part.begin, values + part.end, places + part.begin, look_up);
      }
    }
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
