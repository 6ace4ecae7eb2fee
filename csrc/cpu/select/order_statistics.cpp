// Order statistics. A line is copied as the sort's integer keys, for its vectorized quickselect.
#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <limits>
#include <vector>

#include "cpu/families.hpp"
#include "cpu/runtime/isa.hpp"
#include "cpu/segment/segmentation.hpp"
#include "cpu/sort/kernels.hpp"
#include "cpu/sort/values.hpp"

namespace serrate::detail::cpu {
namespace {

template <class Key>
class RankSelector {
 public:
  RankSelector(const OrderStatisticsLaunch& launch, const SortKernels<Key>& kernels, Pool& pool)
      : launch_(launch), kernels_(kernels), pool_(pool) {}

  // Threads take ranges of lines, and then share each huge one.
  void run() const {
    const Segmentation lines = {nullptr, launch_.count * columns_, 0};
    const auto cost_before = [&](std::int64_t line) {
      const std::int64_t segment = line / columns_;
      const std::int64_t column = line % columns_;
      return start_of(launch_, segment) * columns_ + line +
             (column > 0 ? column * length_of(launch_, segment) : 0);
    };
    const std::int64_t cost = cost_before(lines.count);
    const std::int64_t tasks = task_count(cost * kWorkPerKey);
    const std::int64_t huge = tasks == 1 ? cost : std::max(4 * cost / tasks, kMinSharedKeys);
    const std::int64_t parts = std::min(tasks, lines.count);
    share_tasks(parts, [&](Tasks& queue) {
      Scratch scratch(pool_);
      while (const auto task = queue.take()) {
        const Range range = part_by_cost(lines, parts, *task, cost_before);
        columns_ == 1 ? select_segments(range, huge, scratch) : select_lines(range, huge, scratch);
      }
    });
    if (launch_.max_length() > huge) {
      for_segments_above(launch_, huge, [&](std::int64_t segment) {
        for (std::int64_t column = 0; column < columns_; ++column) select_shared(segment, column);
      });
    }
    kernels_.decode(reinterpret_cast<Key*>(pairs_), 2 * lines.count, code_);
  }

 private:
  using Span = KeySpan<Key>;
  using Pair = std::array<Key, 2>;
  using Float = std::conditional_t<sizeof(Key) == 4, float, double>;

  static constexpr std::int64_t kWorkPerKey = 8;
  static constexpr std::int64_t kMinSharedKeys = 1 << 17;
  static constexpr std::int64_t kCachedKeys = 2048;
  static constexpr Key kLowest = std::numeric_limits<Key>::min();
  static constexpr Key kHighest = std::numeric_limits<Key>::max();

  // Room for keys, which grows as needed.
  class Scratch {
   public:
    explicit Scratch(Pool& pool) : pool_(pool) {}

    Key* room_for(std::int64_t count) {
      if (count > size_) {
        size_ = std::max(count, kCachedKeys);
        buffer_ = nullptr;
        buffer_ = pool_.allocate(size_ * sizeof(Key));
      }
      return static_cast<Key*>(buffer_->data);
    }

   private:
    Pool& pool_;
    BufferPtr buffer_;
    std::int64_t size_ = -1;
  };

  // Copies some rows of a column as keys, and returns whether there may be a NaN among them.
  bool encode(Key* to, std::int64_t first, std::int64_t count, std::int64_t column) const {
    const Key* from = from_ + first * columns_ + column;
    if (columns_ > 1) {
      for (std::int64_t i = 0; i < count; ++i) to[i] = from[i * columns_];
      from = to;
    }
    return kernels_.encode(to, from, count, code_) && is_float(launch_.dtype);
  }

  Key key_of(Float positive) const { return std::bit_cast<Key>(positive) - code_.offset; }

  bool has_nan(const Key* keys, std::int64_t count) const {
    const Key infinity = key_of(std::numeric_limits<Float>::infinity());
    return std::any_of(keys, keys + count, [=](Key key) { return key > infinity; });
  }

  Pair nans() const {
    const Key nan = key_of(std::numeric_limits<Float>::quiet_NaN());
    return {nan, nan};
  }

  // Once the kernel has put them in place.
  static Pair pair_at(const Key* keys, std::int64_t count, std::int64_t rank) {
    return count == 0 ? Pair{} : Pair{keys[rank], keys[std::min(rank + 1, count - 1)]};
  }

  Pair select(const Span& span, std::int64_t rank) const {
    kernels_.select(span, rank);
    return pair_at(span.keys, span.count, rank);
  }

  void select_line(std::int64_t line, Key* keys, std::int64_t count, bool may_have_nan) const {
    pairs_[line] = may_have_nan && has_nan(keys, count)
                       ? nans()
                       : select({keys, count, kLowest, kHighest}, ranks_[line]);
  }

  // For one column. It skips those longer than `huge`, and encodes short neighbors together.
  void select_segments(Range segments, std::int64_t huge, Scratch& scratch) const {
    for (std::int64_t begin = segments.begin, end = 0; begin < segments.end; begin = end) {
      const std::int64_t first = start_of(launch_, begin);
      end = begin + 1;
      if (length_of(launch_, begin) > huge) continue;
      while (end < segments.end && start_of(launch_, end + 1) - first <= kCachedKeys) ++end;
      const std::int64_t count = start_of(launch_, end) - first;
      Key* const keys = scratch.room_for(count);
      const bool may_have_nan = encode(keys, first, count, 0);
      const auto span_of = [&](std::int64_t segment) {
        return Span{keys + (start_of(launch_, segment) - first), length_of(launch_, segment),
                    kLowest, kHighest};
      };
      // A read straight after the kernel's masked store would stall, so the reads come later.
      for (std::int64_t segment = begin; segment < end; ++segment) {
        kernels_.select(span_of(segment), ranks_[segment]);
      }
      for (std::int64_t segment = begin; segment < end; ++segment) {
        const Span span = span_of(segment);
        pairs_[segment] = may_have_nan && has_nan(span.keys, span.count)
                              ? nans()
                              : pair_at(span.keys, span.count, ranks_[segment]);
      }
    }
  }

  void select_lines(Range lines, std::int64_t huge, Scratch& scratch) const {
    for (std::int64_t line = lines.begin; line < lines.end; ++line) {
      const std::int64_t segment = line / columns_;
      const std::int64_t length = length_of(launch_, segment);
      if (length > huge) continue;
      Key* keys = scratch.room_for(length);
      select_line(line, keys, length,
                  encode(keys, start_of(launch_, segment), length, line - segment * columns_));
    }
  }

  // Two keys from a sample, between which the rank and the next are almost sure to lie.
  Pair bracket(std::int64_t segment, std::int64_t column) const {
    constexpr std::int64_t kSample = 8192;
    constexpr std::int64_t kMargin = 200;  // Over four standard deviations of a rank in the sample.
    const std::int64_t length = length_of(launch_, segment);
    const Key* from = from_ + start_of(launch_, segment) * columns_ + column;
    std::vector<Key> sample(kSample);
    std::uint32_t fraction = 0;
    for (Key& key : sample) {
      fraction += 0x9e3779b9;
      key = from[static_cast<std::int64_t>(fraction * static_cast<std::uint64_t>(length) >> 32) *
                 columns_];
    }
    kernels_.encode(sample.data(), sample.data(), kSample, code_);
    const std::int64_t middle = ranks_[segment * columns_ + column] * kSample / length;
    const auto at = [&](std::int64_t rank) {
      return select({sample.data(), kSample, kLowest, kHighest}, rank)[0];
    };
    return {middle < kMargin ? kLowest : at(middle - kMargin),
            middle + kMargin >= kSample ? kHighest : at(middle + kMargin)};
  }

  // As in Floyd and Rivest's selection, the threads count the keys below a bracket and keep the few
  // inside it. If the bracket misses, the whole line is selected from.
  void select_shared(std::int64_t segment, std::int64_t column) const {
    const std::int64_t line = segment * columns_ + column;
    const std::int64_t first = start_of(launch_, segment);
    const std::int64_t length = length_of(launch_, segment);
    const Pair bounds = bracket(segment, column);
    Scratch scratch(pool_);
    Key* const kept = scratch.room_for(length);
    std::atomic<std::int64_t> below = 0;
    std::atomic<std::int64_t> inside = 0;
    std::atomic<bool> found_nan = false;
    const std::int64_t parts = task_count(length * kWorkPerKey);
    share_tasks(parts, [&](Tasks& queue) {
      std::array<Key, kCachedKeys> keys;  // NOLINT(*-member-init)
      while (const auto task = queue.take()) {
        const Range rows = part_of(length, parts, *task);
        const auto [low, high] = bounds;
        std::int64_t lower = 0;
        for (std::int64_t row = rows.begin; row < rows.end; row += kCachedKeys) {
          const std::int64_t count = std::min(kCachedKeys, rows.end - row);
          if (encode(keys.data(), first + row, count, column) && has_nan(keys.data(), count)) {
            found_nan = true;
          }
          std::int64_t size = 0;
          for (std::int64_t i = 0; i < count; ++i) {
            const Key key = keys[i];
            keys[size] = key;
            lower += key < low;
            size += (key <= high) - (key < low);
          }
          std::copy_n(keys.data(), size, kept + inside.fetch_add(size));
        }
        below += lower;
      }
    });
    const std::int64_t rank = ranks_[line] - below;
    if (found_nan) {
      pairs_[line] = nans();
    } else if (rank >= 0 && std::min(rank + 2, length - below) <= inside) {
      pairs_[line] = select({kept, inside, bounds[0], bounds[1]}, rank);
    } else {
      select_line(line, kept, length, encode(kept, first, length, column));
    }
  }

  const OrderStatisticsLaunch& launch_;
  const SortKernels<Key>& kernels_;
  Pool& pool_;
  std::int64_t columns_ = launch_.columns;
  const Key* from_ = reinterpret_cast<const Key*>(launch_.keys.address());
  const std::int64_t* ranks_ = reinterpret_cast<const std::int64_t*>(launch_.ranks.address());
  Pair* pairs_ = reinterpret_cast<Pair*>(launch_.values.address());
  KeyCode<Key> code_ = key_code<Key>(launch_.dtype, false);
};

}  // namespace

void run_order_statistics(const OrderStatisticsLaunch& launch, Pool& pool) {
  if (size_of(launch.dtype) == 4) return RankSelector(launch, *kernels().sort32, pool).run();
  RankSelector(launch, *kernels().sort64, pool).run();
}

}  // namespace serrate::detail::cpu
