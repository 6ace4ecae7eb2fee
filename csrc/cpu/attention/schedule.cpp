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

// The fewest tiles in a part of a problem, among which it shares its packing.
constexpr std::int64_t kLeastTiles = 2;

// In pairs of a query and a key.
double cost_of(const Problem& problem, const Tiling& tiling) {
  const std::int64_t middle = problem.columns / 2;
  const Range seen = problem.keys_seen_by(front({middle, problem.columns}, tiling.columns));
  return static_cast<double>(tiling.padded(problem.columns)) * static_cast<double>(seen.size()) +
         kRowCost * static_cast<double>(problem.columns + problem.keys);
}

// Adds about `parts` tasks, which cover `size` columns or keys in whole tiles. The last come first,
// since under a causal mask later columns cost more.
void cut_up(std::vector<Task>& tasks, Task whole, std::int64_t size, std::int64_t tile,
            double parts) {
  const std::int64_t tiles = divide_up(size, tile);
  const std::int64_t count =
      std::min(static_cast<std::int64_t>(std::ceil(parts)), divide_up(tiles, kLeastTiles));
  for (std::int64_t i = count - 1; i >= 0; --i) {
    const Range part = part_of(tiles, count, i);
    tasks.push_back({whole.problems, whole.results,
                     overlap({0, size}, {part.begin * tile, part.end * tile}),
                     whole.cost / static_cast<double>(count)});
  }
}

}  // namespace

std::vector<Task> schedule(const Tiling& tiling) {
  const AttentionLaunch& launch = tiling.launch;
  const std::int64_t segments = launch.queries.count;
  const bool backward = launch.gradients.has_value();
  double total = 0;
  for (std::int64_t segment = 0; segment < segments; ++segment) {
    total += cost_of({tiling, segment, 0}, tiling) * static_cast<double>(launch.groups);
  }
  const auto products =
      static_cast<double>((launch.key_width + launch.value_width + 32) * (backward ? 5 : 2));
  const auto parts = task_count(static_cast<std::int64_t>(std::min(total * products / 8, 1e18)));
  if (parts == 1) return {{.problems = {0, segments * launch.groups}}};

  const double share = total / static_cast<double>(parts);
  const double most = backward ? kSplitCost * total / get_num_threads() : share;
  std::vector<Task> tasks;
  Task joined;
  const auto close = [&](std::int64_t next) {
    if (joined.problems.size() > 0) tasks.push_back(joined);
    joined = {.problems = {next, next}};
  };
  for (std::int64_t segment = 0, index = 0; segment < segments; ++segment) {
    const Problem problem(tiling, segment, 0);
    const double cost = cost_of(problem, tiling);
    const bool large = cost > most && problem.columns > (backward ? 0 : tiling.columns) &&
                       std::max(problem.columns, problem.keys) > kLeastTiles * tiling.columns;
    for (std::int64_t group = 0; group < launch.groups; ++group, ++index) {
      if (!large) {
        ++joined.problems.end;
        joined.cost += cost;
        if (joined.cost >= share) close(index + 1);
        continue;
      }
      close(index + 1);
      Task whole{.problems = {index, index + 1}, .results = Results::of_columns, .cost = cost};
      // Each part packs all of the other axis again, so two kinds of part get half as many each.
      const double count = cost / share / (backward ? 2 : 1);
      cut_up(tasks, whole, problem.columns, tiling.columns, count);
      whole.results = Results::of_keys;
      if (backward) cut_up(tasks, whole, problem.keys, tiling.keys, count);
    }
  }
  close(0);
  std::ranges::stable_sort(tasks, std::greater{}, &Task::cost);
  return tasks;
}

}  // namespace serrate::detail::cpu::attention
