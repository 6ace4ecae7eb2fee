// Ranks, and distinct keys.
#include "cpu/sort/ties.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "cpu/segment/segmentation.hpp"
#include "serrate/sorting.hpp"

namespace serrate::detail::cpu {
namespace {

// Calls `visit` with a number of a type whose == suits the keys.
void with_key_type(DType dtype, auto visit) {
  if (dtype == DType::float32) return visit(float{});
  if (dtype == DType::float64) return visit(double{});
  if (size_of(dtype) == 4) return visit(std::uint32_t{});
  visit(std::uint64_t{});
}

// Calls `visit` with each run of places in the order whose keys tie.
template <class T>
void for_ties(const T* keys, std::span<const std::int64_t> order, auto visit) {
  const std::int64_t rows = std::ssize(order);
  for (std::int64_t first = 0, end = 0; first < rows; first = end) {
    const T key = keys[order[first]];
    end = first + 1;
    if (std::isnan(key)) {
      while (end < rows && std::isnan(keys[order[end]])) ++end;
    } else {
      while (end < rows && keys[order[end]] == key) ++end;
    }
    visit(Range{first, end});
  }
}

template <class T>
void rank_keys(const T* keys, std::span<const std::int64_t> order, Ties ties, std::int64_t* ranks) {
  const auto give = [&](auto rank_of) {
    for_ties(keys, order, [&](Range run) {
      const auto bits = std::bit_cast<std::int64_t>(rank_of(run));
      for (std::int64_t place = run.begin; place < run.end; ++place) ranks[order[place]] = bits;
    });
  };
  std::int64_t count = 0;
  switch (ties) {
    case Ties::average:
      return give([](Range run) { return 0.5 * static_cast<double>(run.begin + 1 + run.end); });
    case Ties::min: return give([](Range run) { return run.begin + 1; });
    case Ties::dense: return give([&count](Range /*run*/) { return ++count; });
    case Ties::ordinal:
      for (const std::int64_t position : order) ranks[position] = ++count;
  }
}

// The first key that equals the next, or the end. Often there is none, so it tests whole blocks.
template <class T>
const T* first_repeat(const T* keys, const T* end) {
  constexpr std::int64_t kBlock = 16;
  for (; end - keys > kBlock; keys += kBlock) {
    T repeats = 0;
#pragma omp simd reduction(+ : repeats)
    for (std::int64_t i = 0; i < kBlock; ++i) repeats += keys[i] == keys[i + 1] ? T{1} : T{0};
    if (repeats != 0) break;
  }
  return std::adjacent_find(keys, end);
}

// Returns the end of what it wrote. `to` is not past `from`.
template <class T>
T* copy_distinct(T* to, const T* from, const T* end) {
  if (from == end) return to;
  if (to == from) {  // Nothing moves until the first repeat.
    const std::int64_t in_place = first_repeat(from, end) - from;
    to += in_place;
    from += in_place;
    if (from == end) return to;
  }
  T last = *to++ = *from++;
  for (; from != end; ++from) {
    const T key = *to = *from;
    to += key != last ? 1 : 0;
    last = key;
  }
  return to;
}

// Each thread packs a range of segments where it is, and then the gaps between those are closed.
template <class T>
void drop_repeated(const SortLaunch& launch, T* keys) {
  auto* counts = reinterpret_cast<std::int64_t*>(launch.distinct_counts.address());
  const auto cost_before = [&](std::int64_t segment) {
    return start_of(launch, segment) + segment;
  };
  const std::int64_t parts = task_count(4 * cost_before(launch.count));
  std::vector<std::span<T>> packed(parts);
  share_tasks(parts, [&](Tasks& tasks) {
    while (const auto task = tasks.take()) {
      const Range segments = part_by_cost(launch, parts, *task, cost_before);
      T* const first = keys + start_of(launch, segments.begin);
      T* to = first;
      for (std::int64_t i = segments.begin; i < segments.end; ++i) {
        T* const end =
            copy_distinct(to, keys + start_of(launch, i), keys + start_of(launch, i + 1));
        counts[i] = end - to;
        to = end;
      }
      packed[*task] = {first, to};
    }
  });
  for (const std::span<T> part : packed) {
    if (part.data() != keys) std::memmove(keys, part.data(), part.size_bytes());
    keys += part.size();
  }
}

}  // namespace

void write_ranks(const SortLaunch& launch, std::int64_t start,
                 std::span<const std::int64_t> order) {
  with_key_type(launch.dtype, [&]<class T>(T /*type*/) {
    rank_keys(reinterpret_cast<const T*>(launch.keys.address()) + start, order, launch.ties,
              reinterpret_cast<std::int64_t*>(launch.ranks.address()) + start);
  });
}

void drop_repeats(const SortLaunch& launch) {
  with_key_type(launch.dtype, [&]<class T>(T /*type*/) {
    drop_repeated(launch, reinterpret_cast<T*>(launch.sorted_keys.address()));
  });
}

}  // namespace serrate::detail::cpu
