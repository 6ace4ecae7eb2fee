// Copies elements into their groups. One group after another would read each cache line of the
// source once for every element in it. So all groups take their share of a window, and it moves on.
#include <algorithm>
#include <cstring>
#include <vector>

#include "cpu/group/grouper.hpp"
#include "cpu/interpreter/indexed.hpp"
#include "cpu/runtime/threads.hpp"
#include "serrate/device.hpp"

namespace serrate::detail::cpu {
namespace {

// A smaller source stays in the last cache, where a plain gather is as fast.
constexpr std::int64_t kMinWindowedBytes = 8 << 20;
constexpr std::int64_t kSourceWindowBytes = 192 << 10;
constexpr std::int64_t kMaxSourceWindowBytes = 4 << 20;
constexpr std::int64_t kWindowRowsPerGroup = 64;
constexpr std::int64_t kMinSourceWindows = 8;
constexpr std::int64_t kGroupGatherWork = 4;

// For the elements of the source that are in `own`.
template <class Size>
void gather_windows(const GroupGatherLaunch& launch, Range own, std::int64_t window, Size size) {
  const auto bytes = static_cast<std::int64_t>(size);
  const auto* const order = reinterpret_cast<const std::int64_t*>(launch.order.address());
  const auto* const offsets = reinterpret_cast<const std::int64_t*>(launch.offsets.address());
  const std::byte* const from = launch.from.address();
  std::byte* const to = launch.to.address();
  const std::int64_t groups = launch.groups;
  std::vector<std::int64_t> cursors(groups);
  for (std::int64_t i = 0; i < groups; ++i) {
    cursors[i] = std::lower_bound(order + offsets[i], order + offsets[i + 1], own.begin) - order;
  }
  for (std::int64_t first = own.begin; first < own.end; first += window) {
    const std::int64_t end = std::min(first + window, own.end);
    for (std::int64_t i = first * bytes; i < end * bytes; i += 64) {
      __builtin_prefetch(from + i, 0, 2);
    }
    for (std::int64_t i = 0; i < groups; ++i) {
      // The next group's run starts too suddenly for the hardware to fetch it in time.
      const std::int64_t next = cursors[std::min(i + 1, groups - 1)];
      const std::int64_t last = offsets[i + 1];
      std::int64_t ahead = next;
      std::int64_t place = cursors[i];
      for (; place < last && order[place] < end; ++place) {
        __builtin_prefetch(order + ahead);
        __builtin_prefetch(to + ahead * bytes, 1);
        ahead = std::min(ahead + 1, launch.rows);
        std::memcpy(to + place * bytes, from + order[place] * bytes, size);
      }
      cursors[i] = place;
    }
  }
}

std::int64_t window_rows(const GroupGatherLaunch& launch) {
  return std::max(kSourceWindowBytes / launch.element_size, launch.groups * kWindowRowsPerGroup);
}

}  // namespace

bool suits_group_gather(const GroupGatherLaunch& launch) {
  const std::int64_t window = window_rows(launch);
  return launch.rows * launch.element_size >= kMinWindowedBytes &&
         window * launch.element_size <= kMaxSourceWindowBytes &&
         launch.rows >= window * std::max<std::int64_t>(kMinSourceWindows, 2 * get_num_threads());
}

void run_group_gather(const GroupGatherLaunch& launch) {
  const std::int64_t window = window_rows(launch);
  // Each part searches every group for its start, so it gets several windows.
  const std::int64_t parts =
      std::min(task_count(launch.rows * kGroupGatherWork), divide_up(launch.rows, 2 * window));
  share_tasks(parts, [&](Tasks& tasks) {
    while (const auto part = tasks.take()) {
      const Range own = part_of(launch.rows, parts, *part);
      const std::int64_t even = divide_up(own.size(), divide_up(own.size(), window));
      with_size(launch.element_size, [&](auto size) { gather_windows(launch, own, even, size); });
    }
  });
}

}  // namespace serrate::detail::cpu
