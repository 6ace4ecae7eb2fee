// The forward pass: two products for each tile, with FlashAttention's online softmax between them.
#pragma once

#include "cpu/attention/schedule.hpp"
#include "cpu/attention/worker.hpp"

namespace serrate::detail::cpu::attention {

class Forward : Worker {
 public:
  Forward(const Tiling& tiling, std::byte* partials)
      : Worker(tiling, tiling.launch.key_width + tiling.launch.value_width),
        out_(result(launch_.out, launch_.queries, launch_.heads, v_.width)),
        partials_(partials) {
    allocate([this] { own_ = {reserve(2, block_columns_), reserve(block_columns_, v_.width)}; });
  }

  void run(const Problem& problem, const Task& task, const Problem* next) {
    const bool partial = task.results == Results::partial;
    const Range columns =
        task.results == Results::of_columns ? task.part : Range{0, problem.columns};
    const Range keys = partial ? task.part : Range{0, problem.keys};
    const Room room = partial ? partial_at(task.partial_at, problem) : own_;
    for_blocks(problem, columns, keys, next, {&out_, &q_}, {&v_, &k_}, [&](Range block) {
      accumulate(problem, block, keys, room);
      if (!partial) finish(problem, block, room);
    });
  }

  // Once all of its chunks have run.
  void merge(const ChunkedProblem& chunked) const {
    const Problem problem(tiling_, chunked.index);
    const Range columns{0, problem.columns};
    const Room first = partial_at(chunked.bytes.begin, problem);
    const std::int64_t step = partial_size(problem, tiling_);
    for (std::int64_t at = chunked.bytes.begin + step; at < chunked.bytes.end; at += step) {
      kernels_.merge_softmax(first.state(columns, 0, true),
                             partial_at(at, problem).state(columns, 0, true));
    }
    finish(problem, columns, first);
  }

 private:
  // For the softmax of a block.
  struct Room {
    PaddedRows maxima_and_sums;
    PaddedRows results;

    SoftmaxState state(Range columns, std::int64_t at, bool started) const {
      const std::int64_t offset = at * results.size;
      return {maxima_and_sums.at(0) + offset, maxima_and_sums.at(1) + offset, results.from(at),
              columns.size(), started};
    }
  };

  Room partial_at(std::int64_t offset, const Problem& problem) const {
    const PaddedRows first{partials_ + offset, tiling_.padded(problem.columns), compute_size_};
    return {first, {first.at(2), own_.results.stride, compute_size_}};
  }

  void accumulate(const Problem& problem, Range block, Range keys, const Room& room) {
    pack_columns(q_columns_, problem, q_, block, launch_.scale);
    for_keys(problem, block, keys, [&](Range some) {
      for_tiles(problem, block, some, keys.begin, [&](const Tile& tile) {
        const ScoreTile weights = scores(problem, tile);
        const SoftmaxState state = room.state(tile.columns, tile.at, tile.started);
        kernels_.advance_softmax(weights, score_outputs_.dropout, state);
        multiply(state.results, {weights.data, {1, weights.columns}}, tile.v, state.queries,
                 state.results.stride, weights.rows, tile.started);
      });
    });
  }

  void finish(const Problem& problem, Range block, const Room& room) const {
    for_columns(block, [&](Range columns, std::int64_t at) {
      const SoftmaxState state = room.state(columns, at, problem.keys_seen_by(columns).size() > 0);
      kernels_.finish_softmax(problem.query_rows(logsumexp_, columns), state);
      write(out_, problem.query_rows(out_, columns), state.results, state.sums, 1);
    });
  }

  const Operand out_;
  std::byte* const partials_;
  Room own_;
};

}  // namespace serrate::detail::cpu::attention
