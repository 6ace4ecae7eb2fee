// The select family: the positions of the best k keys of each line.
//
// A line is read once, a tile at a time, and offered to a Best. Its chunks are taken in a scattered
// order, so that sorted keys beat the bound hardly more often than shuffled ones. Threads take
// ranges of lines, and share the chunks of a huge one.
//
// Where k is a large share of a line, a bound rejects too little, and a radix select is faster.
// A short line's keys are simply ranked.
#include <algorithm>
#include <array>
#include <bit>
#include <mutex>
#include <numeric>
#include <optional>
#include <type_traits>
#include <vector>

#include "cpu/families.hpp"
#include "cpu/segment/segmentation.hpp"
#include "cpu/select/best.hpp"
#include "program/select.hpp"

namespace serrate::detail::cpu {
namespace {

// A permutation of the indices below a count, whose every prefix is spread evenly over them.
class GoldenOrder {
 public:
  explicit GoldenOrder(std::int64_t count) : count_(count), step_(count * 618 / 1000) {
    while (count > 1 && std::gcd(step_, count) != 1) ++step_;
  }

  std::int64_t operator[](std::int64_t index) const {
    return index == 0 ? 0 : index * step_ % count_;
  }

 private:
  std::int64_t count_;
  std::int64_t step_;
};

// One thread's means to select from lines, whose keys have the size of Key.
template <class Key>
class LineSelector {
 public:
  static constexpr std::int64_t kChunkKeys = 4096;

  static constexpr std::int64_t kLargeShare = 32;  // A k above the length over this is large.

  LineSelector(const SelectLaunch& launch, Pool& pool) : launch_(launch), pool_(pool) {}

  void select(std::int64_t segment, std::int64_t column, bool with_threads) {
    const std::int64_t length = length_of(launch_, segment);
    const std::int64_t start = launch_.segments != nullptr
                                   ? start_of(launch_, segment) * launch_.strides.row
                                   : segment * launch_.segment_stride;
    const Key* keys = reinterpret_cast<const Key*>(launch_.keys.address()) + start +
                      column * launch_.strides.column;
    std::int64_t* positions = reinterpret_cast<std::int64_t*>(launch_.positions.address()) +
                              start_of(kept_, segment) * launch_.columns + column;
    const std::int64_t stride = launch_.columns;
    if (launch_.k > kMaxRanked && launch_.k > length / kLargeShare) {
      return radix_select(keys, length, positions);
    }
    if (length <= kShortLine) return rank_all(keys, static_cast<int>(length), positions);

    Best<Key> best = start_best();
    const std::int64_t chunks = divide_up(length, kChunkKeys);
    const GoldenOrder order(chunks);
    if (with_threads) {
      std::mutex mutex;
      share_tasks(chunks, [&](Tasks& tasks) {
        LineSelector helper(launch_, pool_);
        Best<Key> own = helper.start_best();
        while (const auto task = tasks.take()) helper.offer_chunk(own, keys, length, order[*task]);
        const auto found = own.unordered();
        const std::scoped_lock lock(mutex);
        for (const Candidate<Key> item : found) best.offer(item);
      });
    } else {
      for (std::int64_t i = 0; i < chunks; ++i) offer_chunk(best, keys, length, order[i]);
    }

    if (launch_.k > kMaxRanked) return write_rising(best.unordered(), length, positions);
    best.for_each_ranked(
        [=](std::int64_t rank, Candidate<Key> item) { positions[rank * stride] = item.position; });
  }

 private:
  using Bits = std::make_unsigned_t<Key>;
  static constexpr int kTileKeys = Best<Key>::kMaxOffered;
  static constexpr int kLanes = Best<Key>::kLanes;
  static constexpr Key kTop = std::numeric_limits<Key>::min();

  static constexpr int kShortLine = 16;

  // Counts, for each key of a short line, those that come before it.
  void rank_all(const Key* keys, int length, std::int64_t* positions) {
    if (length == 0) return;
    for_tiles(keys, {0, length}, [](std::uint32_t /*first*/, int /*count*/) {});
    // Each key is compared with all lanes at once. Those past the line's end are ignored.
    std::array<Key, kShortLine> ranks = {};
    for (int other = 0; other < length; ++other) {
      const Key key = tile_[other];
#pragma omp simd
      for (int i = 0; i < kShortLine; ++i) {
        ranks[i] += static_cast<int>(key < tile_[i]) |
                    (static_cast<int>(key == tile_[i]) & static_cast<int>(other < i));
      }
    }
    std::array<std::uint8_t, kShortLine> ranked;  // NOLINT(*-member-init)
    for (int i = 0; i < length; ++i) ranked[ranks[i]] = i;
    for (int rank = 0; rank < length && rank < launch_.k; ++rank) {
      positions[rank * launch_.columns] = ranked[rank];
    }
  }

  Best<Key> start_best() {
    if (!buffer_) buffer_ = pool_.allocate(Best<Key>::room_for(launch_.k) * sizeof(Candidate<Key>));
    return {static_cast<Candidate<Key>*>(buffer_->data), launch_.k};
  }

  // Calls `visit(first, count)` with each tile of these rows in `tile_`.
  void for_tiles(const Key* keys, Range rows, auto visit) {
    const std::int64_t stride = launch_.strides.row;
    for (std::int64_t first = rows.begin; first < rows.end; first += kTileKeys) {
      const auto count = static_cast<int>(std::min<std::int64_t>(rows.end - first, kTileKeys));
      const Key* given = keys + first * stride;
      if (stride != 1) {
        for (int i = 0; i < count; ++i) tile_[i] = given[i * stride];
        given = tile_.data();
      }
      fill_tile(given, count);
      visit(static_cast<std::uint32_t>(first), count);
    }
  }

  void offer_chunk(Best<Key>& best, const Key* keys, std::int64_t length, std::int64_t chunk) {
    for_tiles(keys, {chunk * kChunkKeys, std::min(length, (chunk + 1) * kChunkKeys)},
              [&](std::uint32_t first, int count) { best.offer(tile_.data(), count, first); });
  }

  // Finds the kth best key a byte at a time from the top, by counting the next digits of the keys
  // that begin as it does. Then it takes the keys below it, and the first few that equal it.
  void radix_select(const Key* keys, std::int64_t length, std::int64_t* positions) {
    const auto bits_at = [this](int i) { return static_cast<Bits>(tile_[i] ^ kTop); };
    Bits prefix = 0;
    Bits mask = 0;
    std::int64_t matching = length;
    std::int64_t wanted = std::min(launch_.k, length);  // Of the keys that match the prefix.
    for (int shift = 8 * sizeof(Key) - 8; shift >= 0 && wanted < matching; shift -= 8) {
      // Neighbours count apart, so that a run of one digit does not wait on one counter.
      std::array<std::array<std::uint32_t, 2>, 256> counts = {};
      for_tiles(keys, {0, length}, [&](std::uint32_t /*first*/, int count) {
        for (int i = 0; i < count; ++i) {
          counts[bits_at(i) >> shift & 255][i & 1] += (bits_at(i) & mask) == prefix ? 1 : 0;
        }
      });
      std::uint64_t digit = 0;
      for (; (matching = counts[digit][0] + counts[digit][1]) < wanted; ++digit) wanted -= matching;
      prefix |= digit << shift;
      mask |= std::uint64_t{255} << shift;
    }
    for_tiles(keys, {0, length}, [&](std::uint32_t first, int count) {
      std::array<std::uint16_t, kTileKeys> taken;  // NOLINT(*-member-init)
      int size = 0;
      for (int i = 0; i < count; ++i) {
        const Bits bits = bits_at(i) & mask;
        taken[size] = i;
        size += bits < prefix ? 1 : 0;
        if (bits == prefix && wanted-- > 0) ++size;
      }
      for (int i = 0; i < size; ++i, positions += launch_.columns) *positions = first + taken[i];
    });
  }

  // As KeyOrder says, but with the top bit flipped, which makes the order that of signed integers.
  void fill_tile(const Key* given, int count) {
    const auto sign = static_cast<Key>(order_.sign);
    const auto flip = static_cast<Key>(order_.flip);
    const auto infinity = static_cast<Key>(order_.infinity);
    Key* tile = tile_.data();
    if (!order_.has_magnitude) {
#pragma omp simd
      for (int i = 0; i < count; ++i) tile[i] = given[i] ^ sign ^ flip ^ kTop;
    } else if (sign == 0) {
#pragma omp simd
      for (int i = 0; i < count; ++i) tile[i] = (given[i] != 0 ? 1 : 0) ^ flip;
    } else {
#pragma omp simd
      for (int i = 0; i < count; ++i) {
        const Key size = given[i] & ~kTop;
        const Key negative = given[i] >> (8 * sizeof(Key) - 1);
        const Key key = (size ^ negative) - negative;
        const Key is_nan = static_cast<Key>(infinity - size) >> (8 * sizeof(Key) - 1);
        tile[i] = ((key & ~is_nan) | static_cast<Key>(static_cast<Bits>(is_nan) >> 1)) ^ flip;
      }
    }
    std::fill_n(tile + count, kLanes, Best<Key>::kWorst);
  }

  // Sorts the positions by marking them in a bitmap.
  void write_rising(std::span<const Candidate<Key>> items, std::int64_t length, std::int64_t* to) {
    marks_.assign(divide_up(length, 64), 0);
    for (const auto item : items)
      marks_[item.position / 64] |= std::uint64_t{1} << item.position % 64;
    for (std::int64_t word = 0, written = 0; word < std::ssize(marks_); ++word) {
      for (std::uint64_t bits = marks_[word]; bits != 0; bits &= bits - 1) {
        to[written++ * launch_.columns] = word * 64 + std::countr_zero(bits);
      }
    }
  }

  const SelectLaunch& launch_;
  Pool& pool_;
  BufferPtr buffer_;
  KeyOrder order_{launch_.dtype, launch_.largest};
  Segmentation kept_{launch_.kept, launch_.count, launch_.k};
  std::array<Key, kTileKeys + kLanes> tile_ = {};
  std::vector<std::uint64_t> marks_;
};

template <class Key>
void select_lines(const SelectLaunch& launch, Pool& pool) {
  constexpr std::int64_t kWorkPerKey = 4;
  constexpr std::int64_t kKeysPerLine = 64;  // What a line costs beyond its keys.
  const std::int64_t columns = launch.columns;
  const Segmentation lines = {nullptr, launch.count * columns, 0};
  const auto cost_before = [&](std::int64_t line) {
    const std::int64_t segment = line / columns;
    const std::int64_t column = line % columns;
    return start_of(launch, segment) * columns + line * kKeysPerLine +
           (column > 0 ? column * length_of(launch, segment) : 0);
  };
  const std::int64_t cost = cost_before(lines.count);
  const std::int64_t parts = task_count(cost * kWorkPerKey);
  // Every thread keeps k candidates of a line that they share, so k must be a small part of it.
  const std::int64_t huge =
      parts == 1 ? cost
                 : std::max({2 * cost / parts, LineSelector<Key>::kLargeShare * launch.k,
                             16 * LineSelector<Key>::kChunkKeys});
  share_tasks(std::min(parts, lines.count), [&](Tasks& tasks) {
    std::optional<LineSelector<Key>> selector;
    while (const auto task = tasks.take()) {
      const Range range = part_by_cost(lines, std::min(parts, lines.count), *task, cost_before);
      for (std::int64_t line = range.begin; line < range.end; ++line) {
        const std::int64_t segment = columns == 1 ? line : line / columns;
        if (length_of(launch, segment) > huge) continue;
        if (!selector) selector.emplace(launch, pool);
        selector->select(segment, line - segment * columns, false);
      }
    }
  });
  if (launch.max_length() <= huge) return;
  LineSelector<Key> selector(launch, pool);
  for_segments_above(launch, huge, [&](std::int64_t segment) {
    for (std::int64_t column = 0; column < columns; ++column)
      selector.select(segment, column, true);
  });
}

}  // namespace

void run_select(const SelectLaunch& launch, Pool& pool) {
  switch (size_of(launch.dtype)) {
    case 1: return select_lines<std::int8_t>(launch, pool);
    case 2: return select_lines<std::int16_t>(launch, pool);
    case 4: return select_lines<std::int32_t>(launch, pool);
    default: return select_lines<std::int64_t>(launch, pool);
  }
}

}  // namespace serrate::detail::cpu
