// Sorts rows by group. One counting sort on the high bits of the keys cuts them into buckets. If
// those are not yet the groups, a second finishes each bucket within the cache.
#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <utility>
#include <vector>

#include "cpu/families.hpp"
#include "cpu/runtime/threads.hpp"

namespace serrate::detail::cpu {
namespace {

// Each bucket is a stream of writes, and the caches hold only so many.
constexpr int kMaxBucketBits = 11;
constexpr int kSplitBucketBits = 8;
constexpr std::int64_t kGroupWorkPerRow = 4;

// For each index: `item = read(index)`, and then `write(item, index, claim(item))`. A load may wait
// until the addresses of earlier stores are known, and here those come from other loads. So each
// stage is done for a few rows at a time, which is over twice as fast.
template <class Read, class Claim, class Write>
[[gnu::always_inline]] inline void place_rows(Range rows, Read read, Claim claim, Write write) {
  constexpr int kRows = 8;
  std::int64_t row = rows.begin;
  for (; row + kRows <= rows.end; row += kRows) {
    std::array<decltype(read(row)), kRows> items;
    std::array<std::int64_t, kRows> places;
#pragma GCC unroll kRows
    for (int i = 0; i < kRows; ++i) items[i] = read(row + i);
#pragma GCC unroll kRows
    for (int i = 0; i < kRows; ++i) places[i] = claim(items[i]);
#pragma GCC unroll kRows
    for (int i = 0; i < kRows; ++i) write(items[i], row + i, places[i]);
  }
  for (; row < rows.end; ++row) {
    const auto item = read(row);
    write(item, row, claim(item));
  }
}

template <class Key>
class GroupSorter {
 public:
  explicit GroupSorter(const SortLaunch& launch)
      : keys_(reinterpret_cast<const Key*>(launch.keys.address())),
        order_(reinterpret_cast<std::int64_t*>(launch.order.address())),
        sizes_(reinterpret_cast<std::int64_t*>(launch.group_sizes.address())),
        rows_(launch.length),
        groups_(launch.groups),
        shift_(shift_for(groups_)),
        buckets_(((groups_ - 1) >> shift_) + 1),
        parts_(task_count(rows_ * kGroupWorkPerRow)),
        cursors_(parts_ * stride()),
        starts_(buckets_ + 1) {}

  void sort(Pool& pool) {
    count_buckets();
    if (shift_ == 0) {
      distribute(order_, [](Key /*key*/, std::int64_t row) { return row; });
      std::adjacent_difference(starts_.begin() + 1, starts_.end(), sizes_);
      return;
    }
    const BufferPtr buffer = pool.allocate(rows_ * sizeof(Entry));
    auto* entries = static_cast<Entry*>(buffer->data);
    distribute(entries, [](Key key, std::int64_t row) {
      return Entry{key, static_cast<std::uint32_t>(row)};
    });
    const std::int64_t parts = task_count((rows_ + groups_) * kGroupWorkPerRow);
    share_tasks(parts, [&](Tasks& tasks) {
      while (const auto task = tasks.take()) {
        const Range buckets = part_of(buckets_, parts, *task);
        for (std::int64_t i = buckets.begin; i < buckets.end; ++i) finish_bucket(i, entries);
      }
    });
  }

 private:
  struct Entry {
    Key key;
    std::uint32_t row;
  };

  static int shift_for(std::int64_t groups) {
    const auto bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(groups - 1)));
    if (bits <= kMaxBucketBits) return 0;
    return bits - std::clamp(bits / 2, kSplitBucketBits, kMaxBucketBits);
  }

  // Between the cursors of two parts, which must not share a cache line.
  std::int64_t stride() const { return buckets_ + 16; }

  // For each row that is in a group, advances its part's cursor for its bucket, and calls
  // `write(key, row, place)` with where that cursor was.
  template <class Write>
  void for_each_row(Write write) {
    share_tasks(parts_, [&](Tasks& tasks) {
      const Key* const keys = keys_;
      const auto groups = static_cast<Key>(groups_);
      const int shift = shift_;
      while (const auto part = tasks.take()) {
        std::uint32_t* const cursors = &cursors_[*part * stride()];
        place_rows(
            part_of(rows_, parts_, *part), [=](std::int64_t row) { return keys[row]; },
            [=](Key key) {
              if (key >= groups) [[unlikely]]
                return std::int64_t{-1};
              return std::int64_t{cursors[key >> shift]++};
            },
            [=](Key key, std::int64_t row, std::int64_t place) {
              if (place >= 0) [[likely]]
                write(key, row, place);
            });
      }
    });
  }

  void count_buckets() {
    for_each_row([](Key /*key*/, std::int64_t /*row*/, std::int64_t /*place*/) {});
    std::uint32_t next = 0;
    for (std::int64_t bucket = 0; bucket < buckets_; ++bucket) {
      for (std::int64_t part = 0; part < parts_; ++part) {
        next += std::exchange(cursors_[part * stride() + bucket], next);
      }
      starts_[bucket + 1] = next;
    }
  }

  template <class T, class Make>
  void distribute(T* to, Make make) {
    constexpr std::int64_t kAhead = 64 / sizeof(T);  // The bucket's next cache line.
    for_each_row([to, make, end = rows_](Key key, std::int64_t row, std::int64_t place) {
      __builtin_prefetch(to + std::min(place + kAhead, end), 1);
      to[place] = make(key, row);
    });
  }

  // The sizes of the bucket's groups serve as their cursors meanwhile.
  void finish_bucket(std::int64_t bucket, const Entry* entries) const {
    std::int64_t* const sizes = sizes_;
    std::int64_t* const order = order_;
    std::int64_t* const first = sizes + (bucket << shift_);
    std::int64_t* const last = sizes + std::min((bucket + 1) << shift_, groups_);
    const std::int64_t start = starts_[bucket];
    const std::span own(entries + start, entries + starts_[bucket + 1]);
    std::fill(first, last, 0);
    if (own.empty()) return;
    for (const Entry entry : own) ++sizes[entry.key];
    std::exclusive_scan(first, last, first, start);
    place_rows(
        {0, std::ssize(own)}, [=](std::int64_t i) { return own[i]; },
        [=](Entry entry) { return sizes[entry.key]++; },
        [=](Entry entry, std::int64_t /*i*/, std::int64_t place) { order[place] = entry.row; });
    std::adjacent_difference(first, last, first);
    *first -= start;
  }

  const Key* keys_;
  std::int64_t* order_;
  std::int64_t* sizes_;
  std::int64_t rows_;
  std::int64_t groups_;
  int shift_;  // From a key to its bucket.
  std::int64_t buckets_;
  std::int64_t parts_;
  std::vector<std::uint32_t> cursors_;  // For each part and bucket: a count, then a place to write.
  std::vector<std::int64_t> starts_;    // Of the buckets.
};

}  // namespace

void run_group_sort(const SortLaunch& launch, Pool& pool) {
  if (launch.groups == 0) return;
  if (size_of(launch.dtype) == 4) return GroupSorter<std::uint32_t>(launch).sort(pool);
  GroupSorter<std::uint64_t>(launch).sort(pool);
}

}  // namespace serrate::detail::cpu
