// The cost model that chooses how to partition a batch of GEMMs.
#include "cpu/matmul/partition.hpp"

#include <algorithm>
#include <limits>
#include <ranges>

#include "serrate/device.hpp"

namespace serrate::detail::cpu {
namespace {

// Packing makes a subproblem cost as if it had this many more rows (for `b`) and columns (for `a`).
// When segments split the depth, writing each result costs as much as this much more depth.
constexpr std::int64_t kOverhead = 12;

// Reading an element of `a` takes as long as this many multiplications, at best.
constexpr std::int64_t kReadCost = 4;

// In the units of work of `task_count`: multiplications per unit, and the fixed cost of a problem.
constexpr double kMultiplicationsPerUnit = 3;
constexpr double kUnitsPerProblem = 256;

// A thread gets several tasks, for load balance, only if each still has this many output elements.
constexpr double kAmpleElements = 1 << 17;

// A problem is not split if each thread has at least this many like it to do.
constexpr std::int64_t kWholePerThread = 8;

}  // namespace

Partition::Partition(const GemmBatch& batch, const Grain& grain)
    : batch_(batch),
      grain_(grain),
      largest_(batch.largest()),
      panels_(divide_up(largest_.columns, grain.columns)),
      column_blocks_(divide_up(largest_.columns, grain.max_columns)) {
  const std::int64_t most_tasks = task_count(work());
  if (most_tasks > 1) choose_cuts(most_tasks);
  shared_ = most_tasks > 1 && this->count() > 1;
}

// In the units of `task_count`. Computed in floating point, since broadcast operands could overflow
// an int64.
std::int64_t Partition::work() const {
  const std::int64_t count = batch_.count();
  const bool cuts_depth = batch_.cut() == Cut::depth;
  // A GEMV packs nothing, so it has no overhead.
  const std::int64_t length = position(count) - (largest_.columns == 1 ? count * kOverhead : 0);
  const double multiplications = static_cast<double>(length) *
                                 static_cast<double>(cuts_depth ? largest_.rows : largest_.depth) *
                                 static_cast<double>(largest_.columns + kReadCost);
  const double units =
      multiplications / kMultiplicationsPerUnit + static_cast<double>(count) * kUnitsPerProblem;
  return static_cast<std::int64_t>(std::min(units, 1e18));
}

// Tries several numbers of column blocks, and picks the one with the shortest estimated makespan.
void Partition::choose_cuts(std::int64_t most_tasks) {
  const std::int64_t count = batch_.count();
  const std::int64_t rows =
      batch_.cut() == Cut::rows ? batch_.offset(count) : count * largest_.rows;
  threads_ = std::min<std::int64_t>(get_num_threads(), most_tasks);
  // Cuts between problems are free, while each cut through one packs an operand again.
  const auto ample = std::max(
      count * column_blocks_,
      static_cast<std::int64_t>(static_cast<double>(rows * largest_.columns) / kAmpleElements));
  const std::int64_t tasks =
      std::max(std::min(ample, most_tasks) / threads_, std::int64_t{1}) * threads_;

  double best = std::numeric_limits<double>::infinity();
  const std::int64_t most_column_blocks = std::min(panels_, column_blocks_ + threads_);
  for (std::int64_t column_blocks = column_blocks_; column_blocks <= most_column_blocks;
       ++column_blocks) {
    const std::int64_t parts =
        std::min(divide_up(tasks, column_blocks), std::max(count, divide_up(rows, grain_.rows)));
    const std::int64_t height = divide_up(rows, parts) + kOverhead * divide_up(count, parts);
    const std::int64_t width = divide_up(panels_, column_blocks) * grain_.columns + kOverhead;
    const double time = static_cast<double>(divide_up(parts * column_blocks, threads_)) *
                        static_cast<double>(height) * static_cast<double>(width);
    if (time >= best) continue;
    best = time;
    parts_ = parts;
    column_blocks_ = column_blocks;
  }
  longest_whole_ = position(count) * column_blocks_ / (threads_ * kWholePerThread);
}

// Where a problem starts on the cost axis.
std::int64_t Partition::position(std::int64_t problem) const {
  const bool dense = batch_.cut() == Cut::nothing;
  return (dense ? problem * largest_.rows : batch_.offset(problem)) + problem * kOverhead;
}

BatchRow Partition::start_of(std::int64_t part) const {
  const std::int64_t count = batch_.count();
  if (part == 0) return {0, 0};
  if (part == parts_) return {count, 0};
  const std::int64_t at = part_of(position(count), parts_, part).begin;
  const auto ends_by = [&](std::int64_t problem) { return position(problem + 1) <= at; };
  const auto indices = std::views::iota(std::int64_t{0}, count);
  const std::int64_t problem = std::ranges::partition_point(indices, ends_by) - indices.begin();
  if (problem == count) return {count, 0};

  const std::int64_t start = position(problem);
  const std::int64_t length = position(problem + 1) - start;
  if (length <= longest_whole_) return {problem + (at - start > length / 2 ? 1 : 0), 0};
  const std::int64_t rows = batch_[problem].rows;
  const double fraction = static_cast<double>(at - start) / static_cast<double>(length);
  const auto exact = static_cast<std::int64_t>(fraction * static_cast<double>(rows));
  const std::int64_t row = (exact + grain_.rows / 2) / grain_.rows * grain_.rows;
  return row < rows ? BatchRow{problem, row} : BatchRow{problem + 1, 0};
}

GemmProblem Partition::largest() const {
  const std::int64_t width = divide_up(panels_, column_blocks_) * grain_.columns;
  return largest_.subproblem({0, largest_.rows}, {0, std::min(width, largest_.columns)});
}

// Tasks that run together take different parts. On neighbouring columns of the same rows, each
// core's prefetcher would take cache lines that the other is writing. A group of one part for each
// thread goes through all its column blocks before the next, so its rows of `a` stay in cache.
Task Partition::operator[](std::int64_t index) const {
  const std::int64_t first_part = index / (threads_ * column_blocks_) * threads_;
  const std::int64_t group_parts = std::min(threads_, parts_ - first_part);
  const std::int64_t in_group = index - first_part * column_blocks_;
  const std::int64_t part = first_part + in_group % group_parts;
  const Range panels = part_of(panels_, column_blocks_, in_group / group_parts);
  return {start_of(part),
          start_of(part + 1),
          {panels.begin * grain_.columns, std::min(panels.end * grain_.columns, largest_.columns)}};
}

}  // namespace serrate::detail::cpu
