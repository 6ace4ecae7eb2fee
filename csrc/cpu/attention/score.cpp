// Feeds the interpreter as many rows of a tile at a time as its scratch slots hold.
#include "cpu/attention/score.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

namespace serrate::detail::cpu::attention {

ScoreInterpreter::Calls::Calls(const ScoreProgram& program) {
  const Plan& plan = plan_of(*program.program);
  // A check goes with the pairs, since a column may have none inside the window.
  std::vector<bool> for_pairs(plan.value_count);
  std::vector<bool> read_by_pairs(plan.value_count);
  const auto is_for_pairs = [&](const KernelCall& call) {
    if (call.action == Action::load) {
      const ScoreSource source = program.inputs[call.slot].source;
      return source == ScoreSource::score || source == ScoreSource::key;
    }
    return call.action == Action::check || call.action == Action::store ||
           std::ranges::any_of(call.args, [&](int arg) { return arg >= 0 && for_pairs[arg]; });
  };
  for (const KernelCall& call : plan.whole) {
    if (!is_for_pairs(call)) continue;
    of_pairs.push_back(call);
    if (call.value >= 0) for_pairs[call.value] = true;
    for (const int arg : call.args) {
      if (arg >= 0) read_by_pairs[arg] = true;
    }
  }
  for (const KernelCall& call : plan.whole) {
    if (is_for_pairs(call)) continue;
    of_columns.emplace_back(call).output = -1;
    if (!read_by_pairs[call.value]) continue;
    repeats.push_back({.action = Action::broadcast_rows,
                       .size = call.size,
                       .value = call.value,
                       .slot = static_cast<int>(repeats.size())});
    of_columns.push_back(repeats.back());
  }
}

ScoreInterpreter::ScoreInterpreter(const Tiling& tiling)
    : program_(tiling.launch.score),
      size_(tiling.gemm.compute_size),
      calls_(program_),
      frame_(plan_of(*program_.program), program_.scalars,
             static_cast<int>(calls_.repeats.size())) {}

void ScoreInterpreter::run(const Problem& problem, Range keys, Range columns, ScoreTile scores,
                           const ScoreOutputs& outputs) {
  problem_ = &problem;
  columns_ = columns;
  width_ = scores.columns;
  outputs_ = outputs;
  const std::int64_t step = divide_up(keys.size(), divide_up(keys.size(), kTileElements / width_));
  bool has_columns = false;
  for (Range left = keys; left.size() > 0; left.begin += step) {
    keys_ = front(left, step);
    offset_ = (left.begin - keys.begin) * width_ * size_;
    scores_ = scores.data + offset_;
    if (!has_columns) {
      rows_ = 1;
      frame_.run(calls_.of_columns, *this);
    }
    rows_ = keys_.size();
    has_columns = !program_.program->checks ||
                  (columns.size() == width_ && problem.all_visible(keys_, columns));
    if (!has_columns) copy_visible_pairs(problem.band(keys_.begin, columns.begin));
    frame_.run(calls_.of_pairs, *this);
  }
}

// A pair outside the window must not raise a fault, so it takes the inputs of one that is inside.
// Every row has one, since a tile has only the keys that it sees.
void ScoreInterpreter::copy_visible_pairs(Band band) {
  for (std::int64_t row = 0; row < rows_; ++row) {
    const std::int64_t moved = row * band.step;
    const Range visible = overlap({0, columns_.size()}, {band.begin + moved, band.end + moved});
    const auto copy_in = [&](std::byte* array, std::int64_t size) {
      std::byte* first = array + row * width_ * size;
      std::uint64_t element = 0;
      std::memcpy(&element, first + visible.begin * size, size);
      const auto fill = kernels_.of_size[size].fill;
      if (visible.begin > 0) fill(first, element, visible.begin);
      if (visible.end < width_) fill(first + visible.end * size, element, width_ - visible.end);
    };
    copy_in(scores_, size_);
    for (const KernelCall& call : calls_.repeats) copy_in(frame_.temporary(call.slot), call.size);
  }
}

std::byte* ScoreInterpreter::output(int slot) const {
  std::byte* tile = nullptr;
  if (slot == program_.score) tile = outputs_.scores;
  if (slot == program_.slope) tile = outputs_.slopes;
  if (slot == program_.dropout) tile = outputs_.dropout;
  return tile != nullptr ? tile + offset_ : nullptr;
}

void ScoreInterpreter::perform(const KernelCall& call, std::byte* scratch) {
  if (call.action == Action::broadcast_rows) return repeat_row(call);
  if (call.action == Action::store) {
    std::byte* to = output(call.slot);
    if (to != nullptr) frame_.write(to, frame_.value(call.args[0]), rows_ * width_ * size_, false);
  } else if (program_.inputs[call.slot].source == ScoreSource::score) {
    frame_.set_value(call.value, scores_);
  } else {
    load(call, scratch);
    frame_.set_value(call.value, scratch);
  }
}

void ScoreInterpreter::repeat_row(const KernelCall& call) {
  std::byte* to = frame_.temporary(call.slot);
  const std::int64_t offsets[] = {0, keys_.size()};
  kernels_.of_size[call.size].broadcast_rows(to, frame_.value(call.value), {offsets, 1}, width_);
  frame_.set_value(call.value, to);
}

void ScoreInterpreter::load(const KernelCall& call, std::byte* scratch) const {
  const ScoreInput& given = program_.inputs[call.slot];
  if (given.source == ScoreSource::key) {
    std::int32_t keys[Tiling::kScores / Tiling::kLeastColumns];
    std::iota(keys, keys + rows_, static_cast<std::int32_t>(keys_.begin));
    kernels_.of_size[call.size].broadcast_columns(scratch, reinterpret_cast<std::byte*>(keys),
                                                  rows_, width_);
  } else if (given.source == ScoreSource::tensor) {
    const int size = size_of(program_.program->inputs[call.slot]);
    const std::byte* from = input(call.slot) + problem_->segment * given.segment_stride * size;
    std::uint64_t element = 0;
    if (call.convert != nullptr) {
      call.convert(reinterpret_cast<std::byte*>(&element), from, 1);
    } else {
      std::memcpy(&element, from, size);
    }
    kernels_.of_size[call.size].fill(scratch, element, width_);
  } else {
    for (std::int64_t at = 0; at < width_; ++at) {
      const std::int64_t column = std::min(columns_.begin + at, columns_.end - 1);
      const std::int64_t query = problem_->position_of(column);
      const std::int64_t head = column + (problem_->group - query) * problem_->heads;
      reinterpret_cast<std::int32_t*>(scratch)[at] =
          static_cast<std::int32_t>(given.source == ScoreSource::head ? head : query);
    }
  }
}

}  // namespace serrate::detail::cpu::attention
