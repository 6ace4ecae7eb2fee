// Values become integer keys in the result's memory, are sorted there, and are turned back.
//
// That sort is not stable, which shows only where equal values have different bits: among zeros,
// and among NaNs. Those are copied from the input again, in their order.
#include "cpu/sort/values.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <vector>

#include "cpu/runtime/isa.hpp"
#include "cpu/segment/segmentation.hpp"
#include "cpu/sort/kernels.hpp"

namespace serrate::detail::cpu {
namespace {

template <class Key>
class ValueSorter {
 public:
  ValueSorter(const SortLaunch& launch, const SortKernels<Key>& kernels)
      : launch_(launch), kernels_(kernels) {}

  // Threads take ranges of segments, and then share each huge one.
  void run() const {
    const auto cost_before = [&](std::int64_t segment) {
      return start_of(launch_, segment) + segment;
    };
    const std::int64_t cost = cost_before(launch_.count);
    const std::int64_t tasks = task_count(cost * kWorkPerValue);
    const std::int64_t huge = tasks == 1 ? cost : std::max(4 * cost / tasks, kMinSharedValues);
    const std::int64_t parts = launch_.count == 1 ? 1 : tasks;
    share(parts, [&](std::int64_t part) {
      sort_segments(part_by_cost(launch_, parts, part, cost_before), huge);
    });
    if (launch_.max_length() <= huge) return;
    for_segments_above(launch_, huge, [&](std::int64_t segment) { sort_shared(segment); });
  }

 private:
  using Span = KeySpan<Key>;
  using Float = std::conditional_t<sizeof(Key) == 4, float, double>;

  static constexpr std::int64_t kWorkPerValue = 16;
  static constexpr std::int64_t kMinSharedValues = 1 << 15;
  static constexpr std::int64_t kCachedValues = 2048;
  static constexpr Key kMagnitude = std::numeric_limits<Key>::max();
  static constexpr Key kSign = ~kMagnitude;
  static constexpr auto kInfinity = std::bit_cast<Key>(std::numeric_limits<Float>::infinity());

  Span span_of(std::int64_t segment) const {
    return {to_ + start_of(launch_, segment), length_of(launch_, segment), kSign, kMagnitude};
  }

  // Returns whether there may be ties to restore.
  bool encode(std::int64_t first, std::int64_t count) const {
    return kernels_.encode(to_ + first, from_ + first, count, code_) && is_float(launch_.dtype);
  }

  // Skips those longer than `huge`. Short neighbors are encoded and decoded together.
  void sort_segments(Range segments, std::int64_t huge) const {
    for (std::int64_t begin = segments.begin, end = 0; begin < segments.end; begin = end) {
      const std::int64_t first = start_of(launch_, begin);
      end = begin + 1;
      if (length_of(launch_, begin) > huge) continue;
      while (end < segments.end && start_of(launch_, end + 1) - first <= kCachedValues) ++end;
      const std::int64_t count = start_of(launch_, end) - first;
      const bool has_ties = encode(first, count);
      for (std::int64_t segment = begin; segment < end; ++segment) kernels_.sort(span_of(segment));
      kernels_.decode(to_ + first, count, code_);
      if (!has_ties) continue;
      for (std::int64_t segment = begin; segment < end; ++segment) restore_ties(segment);
    }
  }

  // Each round splits every large span, a thread to each, until there are enough to share.
  void sort_shared(std::int64_t segment) const {
    const Span whole = span_of(segment);
    const std::int64_t parts = task_count(whole.count * kWorkPerValue);
    std::atomic<bool> has_ties = false;
    share(parts, [&](std::int64_t part) {
      const Range range = part_of(whole.count, parts, part);
      if (encode(start_of(launch_, segment) + range.begin, range.size())) has_ties = true;
    });

    const std::int64_t small = std::max(2 * whole.count / parts, kMinSplitKeys);
    std::vector<Span> large = {whole};
    std::vector<Span> ready;
    for (std::int64_t reach = 1; reach < 8 * parts && !large.empty(); reach *= 2) {
      const std::int64_t count = std::ssize(large);
      large.resize(2 * count);
      share(count, [&](std::int64_t i) { large[count + i] = kernels_.split(large[i]); });
      const auto done = std::ranges::partition(large, [=](const Span& span) {
        return span.count > small && span.lowest < span.highest;
      });
      ready.insert(ready.end(), done.begin(), done.end());
      large.erase(done.begin(), done.end());
    }
    ready.insert(ready.begin(), large.begin(), large.end());
    share(std::ssize(ready), [&](std::int64_t i) {
      kernels_.sort(ready[i]);
      kernels_.decode(ready[i].keys, ready[i].count, code_);
    });
    if (has_ties) restore_ties(segment);
  }

  static void share(std::int64_t count, auto visit) {
    share_tasks(count, [&](Tasks& tasks) {
      while (const auto task = tasks.take()) visit(*task);
    });
  }

  void restore_ties(std::int64_t segment) const {
    const Span span = span_of(segment);
    Key* const end = span.keys + span.count;
    // 0 for negative numbers, then one each for zeros, positive numbers and NaNs.
    const auto kind_of = [](Key bits) {
      const Key size = bits & kMagnitude;
      return size > kInfinity ? 3 : size == 0 ? 1 : bits < 0 ? 0 : 2;
    };
    const auto restore = [&](int kind, auto is_of_kind) {
      Key* next = std::partition_point(span.keys, end, [&](Key bits) {
        return launch_.descending ? kind_of(bits) > kind : kind_of(bits) < kind;
      });
      Key* const last = std::partition_point(next, end, is_of_kind);
      if (next == last || *next == last[-1]) return;  // Their bits are all the same.
      for (const Key* from = from_ + start_of(launch_, segment); next < last; ++from) {
        *next = *from;
        next += is_of_kind(*from) ? 1 : 0;
      }
    };
    restore(1, [](Key bits) { return (bits & kMagnitude) == 0; });
    restore(3, [](Key bits) { return (bits & kMagnitude) > kInfinity; });
  }

  const SortLaunch& launch_;
  const SortKernels<Key>& kernels_;
  const Key* from_ = reinterpret_cast<const Key*>(launch_.keys.address());
  Key* to_ = reinterpret_cast<Key*>(launch_.sorted_keys.address());
  KeyCode<Key> code_ = key_code<Key>(launch_.dtype, launch_.descending);
};

}  // namespace

void sort_values(const SortLaunch& launch) {
  if (size_of(launch.dtype) == 4) return ValueSorter(launch, *kernels().sort32).run();
  ValueSorter(launch, *kernels().sort64).run();
}

}  // namespace serrate::detail::cpu
