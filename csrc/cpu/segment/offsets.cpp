// Offsets from lengths that are not yet validated.
//
// With threads it takes two passes: one for the total of each part, and one that writes each part's
// offsets from the sum of the totals before it.
#include <algorithm>
#include <vector>

#include "cpu/families.hpp"
#include "cpu/runtime/threads.hpp"

namespace serrate::detail::cpu {
namespace {

// Adds lengths to what is known of those before them, and calls `record` with each running sum.
LengthSummary scan(const std::int64_t* lengths, Range range, LengthSummary before, auto record) {
  // Two numbers below 2^63 cannot wrap, so a sum that overflows sets the top bit when it does.
  auto total = static_cast<std::uint64_t>(before.total);
  std::uint64_t all_totals = 0;
  std::int64_t all_lengths = 0;
  std::int64_t longest = before.max_length;
  for (std::int64_t i = range.begin; i < range.end; ++i) {
    const std::int64_t length = lengths[i];
    total += length;
    all_totals |= total;
    all_lengths |= length;
    longest = std::max(longest, length);
    record(i, static_cast<std::int64_t>(total));
  }
  return {all_totals > INT64_MAX ? INT64_MAX : static_cast<std::int64_t>(total), longest,
          before.negative || all_lengths < 0};
}

LengthSummary joined(const LengthSummary& a, const LengthSummary& b) {
  return {a.total > INT64_MAX - b.total ? INT64_MAX : a.total + b.total,
          std::max(a.max_length, b.max_length), a.negative || b.negative};
}

}  // namespace

LengthSummary sum_lengths(const std::int64_t* lengths, std::int64_t count, std::int64_t* offsets) {
  offsets[0] = 0;
  const auto write = [offsets](std::int64_t i, std::int64_t total) { offsets[i + 1] = total; };
  const std::int64_t parts = task_count(2 * count);
  if (parts == 1) return scan(lengths, {0, count}, {}, write);

  std::vector<LengthSummary> before(parts + 1);
  share_tasks(parts, [&](Tasks& tasks) {
    while (const auto task = tasks.take()) {
      before[*task + 1] = scan(lengths, part_of(count, parts, *task), {}, [](auto...) {});
    }
  });
  for (std::int64_t i = 1; i <= parts; ++i) before[i] = joined(before[i - 1], before[i]);
  share_tasks(parts, [&](Tasks& tasks) {
    while (const auto task = tasks.take()) {
      scan(lengths, part_of(count, parts, *task), before[*task], write);
    }
  });
  return before.back();
}

}  // namespace serrate::detail::cpu
