// The sort family: a stable, segmented argsort. values.cpp sorts where no order is wanted.
//
// Each key is mapped to an unsigned integer with the same order, and paired with its position. A
// short segment uses a branchless rank sort, which counts the keys before each key. A medium one
// packs each pair into one integer for the vector quicksort, and a long one uses an LSD radix sort.
// Threads take ranges of segments, and share each pass over a huge one.
#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <utility>
#include <vector>

#include "cpu/families.hpp"
#include "cpu/runtime/isa.hpp"
#include "cpu/segment/segmentation.hpp"
#include "cpu/sort/kernels.hpp"
#include "cpu/sort/ties.hpp"
#include "cpu/sort/values.hpp"

namespace serrate::detail::cpu {
namespace {

constexpr std::int64_t kShortRows = 48;
constexpr std::int64_t kWorkPerRow = 32;
constexpr std::int64_t kMinHugeRows = 1 << 16;

constexpr int kDigitBits = 11;

// The radix sort wins from here on. Wide keys take it twice the passes.
template <class Key>
constexpr std::int64_t kMinRadixRows = sizeof(Key) == 4 ? 1 << 13 : kMinHugeRows;

template <class Key>
struct Item {
  Key key;
  std::uint32_t position;
};

template <class Key>
class Sorter {
 public:
  Sorter(const SortLaunch& launch, Pool& pool) : launch_(launch), pool_(pool) {}

  void sort(std::int64_t segment, std::int64_t parts) {
    const std::int64_t start = start_of(launch_, segment);
    const std::int64_t rows = length_of(launch_, segment);
    const Key* keys = reinterpret_cast<const Key*>(launch_.keys.address()) + start;
    if (launch_.ranks.buffer == nullptr) {
      auto* order = reinterpret_cast<std::int64_t*>(launch_.order.address()) + start;
      return find_order(keys, order, rows, parts);
    }
    auto* order = reserve<std::int64_t>(order_, rows);
    find_order(keys, order, rows, parts);
    write_ranks(launch_, start, {order, order + rows});
  }

 private:
  static constexpr Key kTop = Key{1} << (8 * sizeof(Key) - 1);
  using Float = std::conditional_t<sizeof(Key) == 4, float, double>;

  void find_order(const Key* keys, std::int64_t* order, std::int64_t rows, std::int64_t parts) {
    if (rows <= kShortRows) return rank(keys, order, static_cast<int>(rows));
    if (order_if_monotone(keys, order, rows)) return;
    if (rows < kMinRadixRows<Key>) return order_by_packing(keys, order, rows);

    auto* items = reserve<Item<Key>>(items_, 2 * rows);
    Item<Key>* alternate = items + rows;
    for_parts(rows, parts, [&](std::int64_t /*part*/, Range range) {
      for (std::int64_t i = range.begin; i < range.end; ++i) {
        items[i] = {ordered(keys[i]), static_cast<std::uint32_t>(i)};
      }
    });
    const int bits = launch_.bits();
    const auto passes = divide_up(bits, kDigitBits);
    const auto width = static_cast<int>(divide_up(bits, std::max<std::int64_t>(passes, 1)));
    for (int shift = 0; shift < bits; shift += width) {
      if (radix_pass(items, alternate, rows, parts, shift, width)) std::swap(items, alternate);
    }
    for_parts(rows, parts, [&](std::int64_t /*part*/, Range range) {
      for (std::int64_t i = range.begin; i < range.end; ++i) order[i] = items[i].position;
    });
  }

  Key ordered(Key bits) const {
    constexpr auto kInfinity = std::bit_cast<Key>(std::numeric_limits<Float>::infinity());
    if (!is_float_) return bits ^ sign_ ^ flip_;
    const Key size = bits & ~kTop;
    const Key negative = Key{0} - (bits >> (8 * sizeof(Key) - 1));
    const Key key = kTop + ((size ^ negative) - negative);
    return (size > kInfinity ? ~Key{0} : key) ^ flip_;
  }

  void rank(const Key* given, std::int64_t* order, int rows) const {
    std::array<Key, kShortRows> keys;   // NOLINT(*-member-init)
    std::array<int, kShortRows> ranks;  // NOLINT(*-member-init)
    for (int i = 0; i < rows; ++i) {
      const Key key = keys[i] = ordered(given[i]);
      int before = 0;
#pragma omp simd reduction(+ : before)
      for (int j = 0; j < i; ++j) {
        const int follows = keys[j] > key ? 1 : 0;
        ranks[j] += follows;
        before += 1 - follows;
      }
      ranks[i] = before;
    }
    for (int i = 0; i < rows; ++i) order[ranks[i]] = i;
  }

  // Keys such as times often come sorted. On any others this stops within a few.
  bool order_if_monotone(const Key* keys, std::int64_t* order, std::int64_t rows) const {
    const bool falls = ordered(keys[1]) < ordered(keys[0]);
    for (std::int64_t i = 2; i < rows; ++i) {
      if ((ordered(keys[i]) < ordered(keys[i - 1])) != falls) return false;
    }
    for (std::int64_t i = 0; i < rows; ++i) order[i] = falls ? rows - 1 - i : i;
    return true;
  }

  // Sorts integers that have a key above its position. Where both do not fit, the key's lowest
  // bits are left out, and the few runs that only those tell apart are sorted again.
  void order_by_packing(const Key* given, std::int64_t* order, std::int64_t rows) {
    Key* keys = reserve<Key>(items_, 2 * rows);
    Key lowest = ~Key{0};
    Key highest = 0;
    for (std::int64_t i = 0; i < rows; ++i) {
      const Key key = keys[i] = ordered(given[i]);
      lowest = std::min(lowest, key);
      highest = std::max(highest, key);
    }
    const auto position_bits = static_cast<int>(std::bit_width<std::uint64_t>(rows - 1));
    const int bits = static_cast<int>(std::bit_width<Key>(highest - lowest)) + position_bits;
    const std::int64_t positions = (std::int64_t{1} << position_bits) - 1;
    const auto packed = [&](std::int64_t position, int dropped, Key mask) {
      const auto part = static_cast<std::int64_t>((keys[position] - lowest) >> dropped & mask);
      return part << position_bits | position;
    };
    if (bits < 32) {
      auto* narrow = reinterpret_cast<std::int32_t*>(keys + rows);
      for (std::int64_t i = 0; i < rows; ++i) narrow[i] = packed(i, 0, ~Key{0});
      kernels().sort32->sort({narrow, rows, 0, std::numeric_limits<std::int32_t>::max()});
      for (std::int64_t i = 0; i < rows; ++i) order[i] = narrow[i] & positions;
      return;
    }
    constexpr int kPackedBits = 62;
    const auto sort_packed = [](std::int64_t* first, std::int64_t* last) {
      kernels().sort64->sort({first, last - first, 0, std::int64_t{1} << kPackedBits});
    };
    const auto has_smaller_key = [&](std::int64_t a, std::int64_t b) {
      return keys[a & positions] < keys[b & positions];
    };
    const int dropped = std::max(bits - kPackedBits, 0);
    std::int64_t* const end = order + rows;
    for (std::int64_t i = 0; i < rows; ++i) order[i] = packed(i, dropped, ~Key{0});
    sort_packed(order, end);
    for (std::int64_t* done = order; dropped > 0;) {
      std::int64_t* next = std::is_sorted_until(done, end, has_smaller_key);
      if (next == end) break;
      std::int64_t* const first = std::lower_bound(done, next, *next & ~positions);
      const std::int64_t run = *next | positions;
      for (next = first; next != end && *next <= run; ++next) {
        *next = packed(*next & positions, 0, (Key{1} << dropped) - 1);
      }
      sort_packed(first, next);
      done = next;
    }
    for (std::int64_t i = 0; i < rows; ++i) order[i] &= positions;
  }

  template <class T>
  T* reserve(BufferPtr& buffer, std::int64_t count) {
    const std::size_t bytes = std::max(count, kShortRows) * sizeof(T);
    if (!buffer || buffer->bytes < bytes) {
      buffer.reset();
      buffer = pool_.allocate(bytes);
    }
    return static_cast<T*>(buffer->data);
  }

  template <class Visit>
  static void for_parts(std::int64_t size, std::int64_t parts, Visit visit) {
    if (parts == 1) return visit(0, {0, size});
    share_tasks(parts, [&](Tasks& tasks) {
      while (const auto task = tasks.take()) visit(*task, part_of(size, parts, *task));
    });
  }

  // One stable counting-sort pass. It moves nothing and returns false if all items have the same
  // digit.
  bool radix_pass(const Item<Key>* from, Item<Key>* to, std::int64_t rows, std::int64_t parts,
                  int shift, int width) {
    const std::int64_t digits = std::int64_t{1} << width;
    const auto digit_of = [=](const Item<Key>& item) { return item.key >> shift & (digits - 1); };
    offsets_.assign(parts * digits, 0);
    for_parts(rows, parts, [&](std::int64_t part, Range range) {
      std::uint32_t* counts = &offsets_[part * digits];
      for (std::int64_t i = range.begin; i < range.end; ++i) ++counts[digit_of(from[i])];
    });
    std::int64_t like_first = 0;
    for (std::int64_t part = 0; part < parts; ++part) {
      like_first += offsets_[part * digits + digit_of(from[0])];
    }
    if (like_first == rows) return false;

    std::uint32_t next = 0;
    const auto claim = [&next](std::uint32_t& count) { next += std::exchange(count, next); };
    if (parts == 1) {
      std::ranges::for_each(offsets_, claim);
    } else {
      for (std::int64_t digit = 0; digit < digits; ++digit) {
        for (std::int64_t part = 0; part < parts; ++part) claim(offsets_[part * digits + digit]);
      }
    }
    for_parts(rows, parts, [&](std::int64_t part, Range range) {
      std::uint32_t* offsets = &offsets_[part * digits];
      for (std::int64_t i = range.begin; i < range.end; ++i) {
        const Item<Key> item = from[i];
        to[offsets[digit_of(item)]++] = item;
      }
    });
    return true;
  }

  const SortLaunch& launch_;
  Pool& pool_;
  bool is_float_ = is_float(launch_.dtype);
  Key sign_ = is_signed_integer(launch_.dtype) ? kTop : 0;
  Key flip_ = launch_.descending ? ~Key{0} : 0;
  BufferPtr items_;
  BufferPtr order_;                     // Where ranks are wanted instead.
  std::vector<std::uint32_t> offsets_;  // A histogram per part, then its prefix sums.
};

template <class Key>
void sort_segments(const SortLaunch& launch, Pool& pool) {
  const auto cost_before = [&](std::int64_t segment) {
    return start_of(launch, segment) + segment;
  };
  const std::int64_t cost = cost_before(launch.count);
  const std::int64_t parts = task_count(cost * kWorkPerRow);
  const std::int64_t huge = parts == 1 ? cost : std::max(4 * cost / parts, kMinHugeRows);
  share_tasks(parts, [&](Tasks& tasks) {
    Sorter<Key> sorter(launch, pool);
    while (const auto task = tasks.take()) {
      const Range segments = part_by_cost(launch, parts, *task, cost_before);
      for (std::int64_t segment = segments.begin; segment < segments.end; ++segment) {
        if (length_of(launch, segment) <= huge) sorter.sort(segment, 1);
      }
    }
  });
  if (launch.max_length() <= huge) return;
  Sorter<Key> sorter(launch, pool);
  for_segments_above(launch, huge, [&](std::int64_t segment) {
    sorter.sort(segment, task_count(4 * length_of(launch, segment)));
  });
}

}  // namespace

void run_sort(const SortLaunch& launch, Pool& pool) {
  if (launch.sorted_keys.buffer != nullptr) {
    sort_values(launch);
    if (launch.distinct_counts.buffer != nullptr) drop_repeats(launch);
    return;
  }
  if (size_of(launch.dtype) == 4) return sort_segments<std::uint32_t>(launch, pool);
  sort_segments<std::uint64_t>(launch, pool);
}

}  // namespace serrate::detail::cpu
