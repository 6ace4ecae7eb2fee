#include "cpu/matmul/partition.hpp"

#include <algorithm>
#include <limits>
#include <ranges>

#include "serrate/device.hpp"

namespace serrate::detail::cpu {
namespace {

// Besides its multiplications, a piece costs as much as this many more rows, for reading its `b`,
// and this many more columns, for its `a`. A segment of the depth costs as many more steps, for
// writing its result.
constexpr std::int64_t kOverhead = 12;

// Reading an element of `a` takes as long as this many multiplications, at best.
constexpr std::int64_t kReadCost = 4;

// Multiplications that take as long as one step of `task_count`, and the steps that any product
// takes.
constexpr double kMultiplicationsPerStep = 3;
constexpr double kStepsPerProduct = 256;

// A thread gets several tasks, to even out a slow one, only if each keeps this much of a result.
constexpr double kAmpleElements = 1 << 17;

// A product is not cut if a thread has time for this many like it.
constexpr std::int64_t kWholePerThread = 8;

}  // namespace

Division::Division(const Products& products, const Grain& grain)
    : products_(products),
      grain_(grain),
      largest_(products.largest()),
      panels_(divide_up(largest_.columns, grain.columns)),
      strips_(divide_up(largest_.columns, grain.max_columns)) {
  const std::int64_t most_tasks = task_count(work());
  if (most_tasks > 1) choose_cuts(most_tasks);
  shared_ = most_tasks > 1 && this->count() > 1;
}

// In the steps of `task_count`. It is a float at first, since broadcast operands may be vast.
std::int64_t Division::work() const {
  const std::int64_t count = products_.count();
  const bool cuts_depth = products_.cut() == Cut::depth;
  // A matrix that meets a vector is all that there is to read.
  const std::int64_t length = position(count) - (largest_.columns == 1 ? count * kOverhead : 0);
  const double multiplications = static_cast<double>(length) *
                                 static_cast<double>(cuts_depth ? largest_.rows : largest_.depth) *
                                 static_cast<double>(largest_.columns + kReadCost);
  const double steps =
      multiplications / kMultiplicationsPerStep + static_cast<double>(count) * kStepsPerProduct;
  return static_cast<std::int64_t>(std::min(steps, 1e18));
}

// Tries some numbers of strips, and keeps the one with which the last thread should finish first.
void Division::choose_cuts(std::int64_t most_tasks) {
  const std::int64_t count = products_.count();
  const std::int64_t rows =
      products_.cut() == Cut::rows ? products_.offset(count) : count * largest_.rows;
  const std::int64_t threads = std::min<std::int64_t>(get_num_threads(), most_tasks);
  // Cuts between products cost nothing, while each cut through one packs something again.
  const auto ample = std::max(
      count * strips_,
      static_cast<std::int64_t>(static_cast<double>(rows * largest_.columns) / kAmpleElements));
  const std::int64_t tasks =
      std::max(std::min(ample, most_tasks) / threads, std::int64_t{1}) * threads;

  double best = std::numeric_limits<double>::infinity();
  const std::int64_t most_strips = std::min(panels_, strips_ + threads);
  for (std::int64_t strips = strips_; strips <= most_strips; ++strips) {
    const std::int64_t parts =
        std::min(divide_up(tasks, strips), std::max(count, divide_up(rows, grain_.rows)));
    const std::int64_t height = divide_up(rows, parts) + kOverhead * divide_up(count, parts);
    const std::int64_t width = divide_up(panels_, strips) * grain_.columns + kOverhead;
    const double time = static_cast<double>(divide_up(parts * strips, threads)) *
                        static_cast<double>(height) * static_cast<double>(width);
    if (time >= best) continue;
    best = time;
    parts_ = parts;
    strips_ = strips;
  }
  longest_whole_ = position(count) * strips_ / (threads * kWholePerThread);
}

// Where a product starts on the line.
std::int64_t Division::position(std::int64_t product) const {
  const bool dense = products_.cut() == Cut::nothing;
  return (dense ? product * largest_.rows : products_.offset(product)) + product * kOverhead;
}

Place Division::start_of(std::int64_t part) const {
  const std::int64_t count = products_.count();
  if (part == 0) return {0, 0};
  if (part == parts_) return {count, 0};
  const std::int64_t at = part_of(position(count), parts_, part).begin;
  const auto ends_by = [&](std::int64_t product) { return position(product + 1) <= at; };
  const auto indices = std::views::iota(std::int64_t{0}, count);
  const std::int64_t product = std::ranges::partition_point(indices, ends_by) - indices.begin();
  if (product == count) return {count, 0};

  const std::int64_t start = position(product);
  const std::int64_t length = position(product + 1) - start;
  if (length <= longest_whole_) return {product + (at - start > length / 2 ? 1 : 0), 0};
  const std::int64_t rows = products_[product].rows;
  const double fraction = static_cast<double>(at - start) / static_cast<double>(length);
  const auto exact = static_cast<std::int64_t>(fraction * static_cast<double>(rows));
  const std::int64_t row = (exact + grain_.rows / 2) / grain_.rows * grain_.rows;
  return row < rows ? Place{product, row} : Place{product + 1, 0};
}

Product Division::largest() const {
  const std::int64_t width = divide_up(panels_, strips_) * grain_.columns;
  return largest_.piece({0, largest_.rows}, {0, std::min(width, largest_.columns)});
}

// The strips of a part are neighbours, so threads that run them together share its rows of `a`.
Task Division::operator[](std::int64_t index) const {
  const std::int64_t part = index / strips_;
  const Range panels = part_of(panels_, strips_, index % strips_);
  return {start_of(part),
          start_of(part + 1),
          {panels.begin * grain_.columns, std::min(panels.end * grain_.columns, largest_.columns)}};
}

}  // namespace serrate::detail::cpu
