// Numbers the distinct keys in rising order. The threads enter all keys in one hash table, and
// note each row's slot. Then only the table's keys are sorted, and each slot becomes its key's
// number. Which slot a key gets may differ from run to run, but its number cannot.
#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <span>

#include "cpu/families.hpp"
#include "cpu/group/grouper.hpp"
#include "cpu/runtime/threads.hpp"

namespace serrate::detail::cpu {
namespace {

// The first table fits the nearest cache. One that gets half full is dropped for a larger one.
constexpr std::int64_t kFirstKeySlots = 1 << 12;
constexpr std::int64_t kMaxKeySlots = std::int64_t{1} << 31;
constexpr std::int64_t kKeySlotGrowth = 4;
// Rows are entered a block at a time. A block that probes more than this for each row fails the
// table too, so that no keys can take quadratic time.
constexpr std::int64_t kKeyBlockRows = 1024;
constexpr std::int64_t kMaxProbesPerRow = 16;
constexpr std::int64_t kHashWorkPerRow = 8;

// Calls `body(range)` for parts of `size` things, on the threads.
template <class Body>
void in_key_parts(std::int64_t size, std::int64_t work_each, Body body) {
  const std::int64_t parts = task_count(size * work_each);
  share_tasks(parts, [&](Tasks& tasks) {
    while (const auto part = tasks.take()) body(part_of(size, parts, *part));
  });
}

// A set of keys, with linear probing, that many threads can add to.
template <class Key>
class KeyTable {
 public:
  KeyTable(std::int64_t slots, Pool& pool)
      : buffer_(pool.allocate(slots * sizeof(Key))),
        table_(static_cast<Key*>(buffer_->data)),
        slots_(slots),
        shift_(64 - std::countr_zero(static_cast<std::uint64_t>(slots))) {
    in_key_parts(slots, 1, [&](Range own) { std::fill_n(table_ + own.begin, own.size(), kFree); });
  }

  // Writes each key's slot, which is at most `slots`. Returns false if the table has failed.
  bool enter(const Key* keys, std::int64_t rows, std::uint32_t* slots) {
    in_key_parts(rows, kHashWorkPerRow, [&](Range own) {
      for (std::int64_t row = own.begin; row < own.end && !has_failed_; row += kKeyBlockRows) {
        const Key* const next =
            keys + (row + 2 * kKeyBlockRows <= rows ? row + kKeyBlockRows : row);
        if (!enter_block(keys + row, std::min(kKeyBlockRows, own.end - row), slots + row, next)) {
          has_failed_ = true;
        }
      }
    });
    return !has_failed_;
  }

  std::int64_t size() const { return entered_ + (has_free_key_ ? 1 : 0); }

  // `to` needs room for one more than `size`.
  void list(Key* to) const {
    if (has_free_key_) *to++ = kFree;
    for (const Key key : std::span(table_, slots_)) {
      *to = key;
      to += key != kFree ? 1 : 0;
    }
  }

  // The slot of a key that was entered.
  std::uint32_t slot_of(Key key) const {
    if (key == kFree) return static_cast<std::uint32_t>(slots_);
    std::uint32_t slot = home_of(key, shift_);
    while (table_[slot] != key) slot = (slot + 1) & static_cast<std::uint32_t>(slots_ - 1);
    return slot;
  }

 private:
  // It marks a free slot. As a key, it has the slot after the last.
  static constexpr auto kFree = static_cast<Key>(0xa5a5a5a5a5a5a5a5);

  // One multiplication alone would pile up the keys of some strides.
  static std::uint32_t home_of(std::uint64_t key, int shift) {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    const std::uint64_t mixed = key * kGoldenRatio;
    return static_cast<std::uint32_t>(((mixed ^ (mixed >> 32)) * kGoldenRatio) >> shift);
  }

  // Most keys are at their home slot. The others are listed with no branch, and probed for after.
  // Meanwhile it fetches as many keys from `next`.
  bool enter_block(const Key* keys, std::int64_t rows, std::uint32_t* slots, const Key* next) {
    Key* const table = table_;
    const int shift = shift_;
    for (std::int64_t row = 0; row < rows; ++row) {
      slots[row] = home_of(keys[row], shift);
      __builtin_prefetch(table + slots[row], 0, 2);
    }
    std::array<std::uint16_t, kKeyBlockRows> missed;
    std::int64_t misses = 0;
    for (std::int64_t first = 0; first < rows; first += 64) {
      std::uint64_t bits = 0;
      for (std::int64_t row = std::min(first + 64, rows) - 1; row >= first; --row) {
        __builtin_prefetch(next + row);
        const Key found = std::atomic_ref(table[slots[row]]).load(std::memory_order_relaxed);
        bits = 2 * bits + ((found != keys[row]) | (found == kFree));
      }
      for (; bits != 0; bits &= bits - 1) missed[misses++] = first + std::countr_zero(bits);
    }

    const auto last = static_cast<std::uint32_t>(slots_ - 1);
    std::int64_t entered = 0;
    std::int64_t probes_left = kKeyBlockRows * kMaxProbesPerRow;
    for (const std::int64_t row : std::span(missed.data(), misses)) {
      const Key key = keys[row];
      if (key == kFree) {
        if (!has_free_key_) has_free_key_ = true;
        slots[row] = last + 1;
        continue;
      }
      std::uint32_t slot = slots[row];
      for (;; slot = (slot + 1) & last) {
        const std::atomic_ref entry(table[slot]);
        Key found = entry.load(std::memory_order_relaxed);
        if (found == kFree &&
            entry.compare_exchange_strong(found, key, std::memory_order_relaxed)) {
          ++entered;
          break;
        }
        if (found == key) break;
        if (--probes_left < 0) return false;
      }
      slots[row] = slot;
    }
    return entered == 0 || (entered_ += entered) <= slots_ / 2;
  }

  BufferPtr buffer_;
  Key* table_;
  std::int64_t slots_;  // A power of two.
  int shift_;           // From a hash to its slot.
  std::atomic<std::int64_t> entered_ = 0;
  std::atomic<bool> has_free_key_ = false;
  std::atomic<bool> has_failed_ = false;
};

template <class Key>
std::optional<DistinctKeys> number_in_table(const NumberingLaunch& launch, std::int64_t slots,
                                            Pool& pool) {
  auto* const ids = reinterpret_cast<std::uint32_t*>(launch.ids.address());
  KeyTable<Key> table(slots, pool);
  if (!table.enter(reinterpret_cast<const Key*>(launch.keys.address()), launch.rows, ids)) {
    return {};
  }

  const std::int64_t count = table.size();
  const BufferPtr unsorted = pool.allocate((count + 1) * sizeof(Key));
  const BufferPtr sorted = pool.allocate(count * sizeof(Key));
  table.list(static_cast<Key*>(unsorted->data));
  SortLaunch sort = {{nullptr, 1, count}, launch.dtype, false, {unsorted.get()}, {}};
  sort.sorted_keys = {sorted.get()};
  run_sort(sort, pool);

  const BufferPtr buffer = pool.allocate((slots + 1) * sizeof(std::uint32_t));
  auto* const numbers = static_cast<std::uint32_t*>(buffer->data);  // Of the slots in use.
  const auto* const distinct = static_cast<const Key*>(sorted->data);
  in_key_parts(count, 2 * kHashWorkPerRow, [&](Range own) {
    for (std::int64_t i = own.begin; i < own.end; ++i) {
      numbers[table.slot_of(distinct[i])] = static_cast<std::uint32_t>(i);
    }
  });
  in_key_parts(launch.rows, 2, [=](Range own) {
#pragma GCC unroll 4
    for (std::int64_t row = own.begin; row < own.end; ++row) ids[row] = numbers[ids[row]];
  });
  return DistinctKeys{sorted, count};
}

}  // namespace

std::optional<DistinctKeys> run_numbering(const NumberingLaunch& launch, Pool& pool) {
  const auto enough = std::bit_ceil(static_cast<std::uint64_t>(2 * launch.rows));
  const std::int64_t most = std::min(static_cast<std::int64_t>(enough), kMaxKeySlots);
  const auto number =
      size_of(launch.dtype) == 4 ? number_in_table<std::uint32_t> : number_in_table<std::uint64_t>;
  for (std::int64_t slots = kFirstKeySlots;; slots *= kKeySlotGrowth) {
    std::optional<DistinctKeys> distinct = number(launch, std::min(slots, most), pool);
    if (distinct || slots >= most) return distinct;
  }
}

}  // namespace serrate::detail::cpu
