// Feeds the interpreter as many rows of a tile at a time as its scratch slots hold.
#include "cpu/attention/score.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace serrate::detail::cpu::attention {
namespace {

// The frame's temporary slots.
constexpr int kHeadSlot = 0;
constexpr int kQuerySlot = 1;
constexpr int kSpareSlot = 2;
constexpr int kNewScoreSlot = 3;

}  // namespace

ScoreInterpreter::ScoreInterpreter(const Tiling& tiling)
    : program_(tiling.launch.score),
      plan_(plan_of(*program_.program)),
      size_(tiling.gemm.compute_size),
      frame_(plan_, program_.scalars, kNewScoreSlot + 1) {}

void ScoreInterpreter::run(const Problem& problem, Range keys, Range columns, ScoreTile scores,
                           std::byte* slopes, std::byte* dropout) {
  segment_ = problem.segment;
  columns_ = scores.columns;
  const std::int64_t step = kTileElements / columns_;
  bool numbered = false;
  for (first_key_ = keys.begin; first_key_ < keys.end; first_key_ += step) {
    const Range some = front({first_key_, keys.end}, step);
    const std::int64_t offset = (first_key_ - keys.begin) * columns_ * size_;
    rows_ = some.size();
    scores_ = scores.data + offset;
    slopes_ = slopes != nullptr ? slopes + offset : nullptr;
    dropout_ = dropout != nullptr ? dropout + offset : nullptr;
    if (!numbered) number_columns(problem, columns);
    numbered = true;
    if (program_.program->checks &&
        (columns.size() < columns_ || !problem.all_visible(some, columns))) {
      repeat_visible_pairs(problem.band(first_key_, columns.begin), columns.size());
      numbered = false;
    }
    frame_.run(plan_.whole, *this);
    if (program_.score < 0) continue;
    kernels_.copy(scores_, output(program_.score), rows_ * columns_ * size_);
  }
}

std::int32_t* ScoreInterpreter::indices(ScoreSource source) const {
  const int slot = source == ScoreSource::head ? kHeadSlot : kQuerySlot;
  return reinterpret_cast<std::int32_t*>(frame_.temporary(slot));
}

void ScoreInterpreter::number_columns(const Problem& problem, Range columns) {
  std::int32_t* heads = indices(ScoreSource::head);
  std::int32_t* queries = indices(ScoreSource::query);
  for (std::int64_t at = 0; at < columns_; ++at) {
    const std::int64_t column = std::min(columns.begin + at, columns.end - 1);
    const std::int64_t position = problem.position_of(column);
    heads[at] = static_cast<std::int32_t>(column + (problem.group - position) * problem.heads);
    queries[at] = static_cast<std::int32_t>(position);
  }
  for (std::int64_t done = 1; done < rows_; done *= 2) {
    const std::int64_t count = std::min(done, rows_ - done) * columns_;
    std::copy_n(heads, count, heads + done * columns_);
    std::copy_n(queries, count, queries + done * columns_);
  }
}

// A pair outside the window must not raise a fault, so it takes the inputs of one that is inside.
// Every row has one, since a tile has only the keys that it sees.
void ScoreInterpreter::repeat_visible_pairs(Band band, std::int64_t columns) {
  for (std::int64_t row = 0; row < rows_; ++row) {
    const std::int64_t moved = row * band.step;
    const Range visible = overlap({0, columns}, {band.begin + moved, band.end + moved});
    const auto repeat = [&]<class T>(T* array) {
      T* first = array + row * columns_;
      T element;
      std::memcpy(&element, first + visible.begin, sizeof element);
      std::fill(first, first + visible.begin, element);
      std::fill(first + visible.end, first + columns_, element);
    };
    repeat(indices(ScoreSource::head));
    repeat(indices(ScoreSource::query));
    if (size_ == 4) {
      repeat(reinterpret_cast<float*>(scores_));
    } else {
      repeat(reinterpret_cast<double*>(scores_));
    }
  }
}

// New scores wait in a slot, since later calls may read the old ones.
std::byte* ScoreInterpreter::output(int slot) const {
  if (slot == program_.score) return frame_.temporary(kNewScoreSlot);
  if (slot == program_.slope) return slopes_;
  return slot == program_.dropout ? dropout_ : nullptr;
}

std::byte* ScoreInterpreter::destination(const KernelCall& call) const {
  return output(call.output);
}

void ScoreInterpreter::perform(const KernelCall& call, std::byte* scratch) {
  if (call.action == Action::load) return frame_.set_value(call.value, load(call, scratch));
  if (call.action == Action::broadcast_rows) {
    const std::uint64_t element = frame_.first_element(call.args[0], call.size);
    kernels_.of_size[call.size].fill(scratch, element, elements(call.level));
    return frame_.set_value(call.value, scratch);
  }
  if (std::byte* to = output(call.slot)) {
    frame_.write(to, frame_.value(call.args[0]), elements(Level::row) * size_, false);
  }
}

const std::byte* ScoreInterpreter::load(const KernelCall& call, std::byte* scratch) {
  const ScoreInput& given = program_.inputs[call.slot];
  std::byte* spare = frame_.temporary(kSpareSlot);
  switch (given.source) {
    case ScoreSource::score: return scores_;
    case ScoreSource::head:
    case ScoreSource::query: return reinterpret_cast<const std::byte*>(indices(given.source));
    case ScoreSource::key: {
      auto* keys = reinterpret_cast<std::int32_t*>(spare);
      std::iota(keys, keys + rows_, static_cast<std::int32_t>(first_key_));
      kernels_.of_size[sizeof *keys].broadcast_columns(scratch, spare, rows_, columns_);
      return scratch;
    }
    case ScoreSource::tensor: break;
  }
  const int size = size_of(program_.program->inputs[call.slot]);
  const std::byte* from = input(call.slot) + segment_ * given.segment_stride * size;
  if (call.convert != nullptr) {
    call.convert(spare, from, 1);
    from = spare;
  }
  std::uint64_t element = 0;
  std::memcpy(&element, from, call.size);
  kernels_.of_size[call.size].fill(scratch, element, elements(call.level));
  return scratch;
}

}  // namespace serrate::detail::cpu::attention
