// Joins small problems into tasks of about equal cost, and cuts up large ones.
#include "cpu/attention/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "serrate/device.hpp"

namespace serrate::detail::cpu::attention {
namespace {

// Moving a vector to or from memory takes about as long as this many dot products with it.
constexpr double kRowCost = 24;

// A backward pass that is cut up takes seven products for each tile, rather than five.
constexpr double kSplitCost = 7.0 / 5;

// In pairs of a query and a key.
double cost_of(const Problem& problem, const Tiling& tiling) {
  const std::int64_t middle = problem.columns / 2;
  const Range seen = problem.keys_seen_by(front({middle, problem.columns}, tiling.columns));
  return static_cast<double>(tiling.padded(problem.columns)) * static_cast<double>(seen.size()) +
         kRowCost * static_cast<double>(problem.columns + problem.keys);
}

// In the units of task_count, where a pair's softmax costs about as much as a width of 32.
std::int64_t work_of(double cost, const AttentionLaunch& launch) {
  const auto width = static_cast<double>(launch.key_width + launch.value_width + 32);
  return static_cast<std::int64_t>(std::min(cost * width / (launch.gradients ? 2 : 5), 1e18));
}

// Adds about `wanted` tasks, which cover `size` columns or keys in whole tiles. The last come
// first, since under a causal mask later columns cost more.
void cut_up(std::vector<Task>& tasks, Task task, std::int64_t size, std::int64_t tile,
            double wanted) {
  const std::int64_t tiles = divide_up(size, tile);
  // Tiles share what their task packs, so one has a task to itself only if threads would be idle.
  const std::int64_t most = std::max(tiles / 2, std::min<std::int64_t>(tiles, get_num_threads()));
  const std::int64_t count = std::min(static_cast<std::int64_t>(std::ceil(wanted)), most);
  const double cost = task.cost;
  for (std::int64_t i = count - 1; i >= 0; --i) {
    const Range part = part_of(tiles, count, i);
    task.part = overlap({0, size}, {part.begin * tile, part.end * tile});
    task.cost = cost / static_cast<double>(count);
    tasks.push_back(task);
  }
}

void cut_into_chunks(Schedule& schedule, Task task, const Problem& problem, const Tiling& tiling) {
  const Range seen = problem.keys_seen_by({0, problem.columns});
  const std::int64_t first_byte = schedule.partial_bytes;
  task.results = Results::partial;
  task.cost /= static_cast<double>(divide_up(seen.size(), tiling.chunk_keys));
  for (std::int64_t first = seen.begin - seen.begin % tiling.keys; first < seen.end;
       first += tiling.chunk_keys) {
    task.part = overlap(seen, {first, first + tiling.chunk_keys});
    task.partial_at = schedule.partial_bytes;
    schedule.partial_bytes += partial_size(problem, tiling);
    schedule.tasks.push_back(task);
  }
  schedule.chunked.push_back({task.problems.begin, {first_byte, schedule.partial_bytes}});
}

}  // namespace

Schedule::Schedule(const Tiling& tiling) {
  const AttentionLaunch& launch = tiling.launch;
  const std::int64_t segments = launch.queries.count;
  const bool backward = launch.gradients.has_value();
  double total = 0;
  for (std::int64_t segment = 0; segment < segments; ++segment) {
    total += cost_of({tiling, segment, 0}, tiling) * static_cast<double>(launch.groups);
  }
  const std::int64_t parts = task_count(work_of(total, launch));
  threaded = parts > 1;
  const double share = total / static_cast<double>(parts);
  const double most = backward ? kSplitCost * total / get_num_threads() : share;

  Task joined;
  const auto close_joined = [&](std::int64_t next) {
    if (joined.problems.size() > 0) tasks.push_back(joined);
    joined = {.problems = {next, next}};
  };
  for (std::int64_t segment = 0, index = 0; segment < segments; ++segment) {
    const Problem problem(tiling, segment, 0);
    const double cost = cost_of(problem, tiling);
    const bool one_tile = problem.columns <= tiling.columns;
    const bool in_chunks = !backward && one_tile &&
                           problem.keys_seen_by({0, problem.columns}).size() > tiling.chunk_keys;
    const bool large =
        threaded && cost > most && (!one_tile || (backward && problem.keys > tiling.keys));
    for (std::int64_t group = 0; group < launch.groups; ++group, ++index) {
      if (!in_chunks && !large) {
        ++joined.problems.end;
        joined.cost += cost;
        if (joined.cost >= share) close_joined(index + 1);
        continue;
      }
      close_joined(index + 1);
      Task whole{.problems = {index, index + 1}, .results = Results::of_columns, .cost = cost};
      if (in_chunks) {
        cut_into_chunks(*this, whole, problem, tiling);
      } else if (!backward) {
        cut_up(tasks, whole, problem.columns, tiling.columns, cost / share);
      } else {
        cut_up(tasks, whole, problem.columns, tiling.columns, cost / share / 2);
        whole.results = Results::of_keys;
        cut_up(tasks, whole, problem.keys, tiling.keys, cost / share / 2);
      }
    }
  }
  close_joined(0);
  std::ranges::stable_sort(tasks, std::greater{}, &Task::cost);
}

}  // namespace serrate::detail::cpu::attention
