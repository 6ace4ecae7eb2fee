// The forward pass: two products for each tile, with FlashAttention's online softmax between them.
#pragma once

#include "cpu/attention/schedule.hpp"
#include "cpu/attention/worker.hpp"

namespace serrate::detail::cpu::attention {

class Forward : Worker {
 public:
  explicit Forward(const Tiling& tiling)
      : Worker(tiling), block_columns_(block_columns(key_width_ + value_width_)) {
    allocate([this] {
      q_transposed_ = reserve(block_columns_, key_width_);
      results_ = reserve(block_columns_, value_width_);
      maxima_ = reserve(1, block_columns_).data;
      sums_ = reserve(1, block_columns_).data;
    });
  }

  void run(const Problem& problem, const Task& task) {
    Range left = task.results == Results::all ? Range{0, problem.columns} : task.part;
    for (; left.size() > 0; left.begin += block_columns_) {
      run_block(problem, front(left, block_columns_));
    }
  }

 private:
  void run_block(const Problem& problem, Range block) {
    for_tiles(block, [&](Range columns, std::int64_t at) {
      kernels_.pack_columns(transposed(q_transposed_, at, columns),
                            problem.query_rows(launch_.q, columns, key_width_, size_),
                            launch_.scale);
    });
    const bool reused = block.size() > tiling_.columns;
    const Range seen = problem.keys_seen_by(block);
    for (std::int64_t first = tile_start(seen.begin); first < seen.end; first += tiling_.keys) {
      const Range keys = overlap(seen, {first, first + tiling_.keys});
      if (keys.size() == 0) break;
      const ScratchRows k = readable(problem.key_rows(launch_.k, keys, key_width_), k_, reused);
      const ScratchRows v = readable(problem.key_rows(launch_.v, keys, value_width_), v_, reused);
      for_tiles(block, [&](Range columns, std::int64_t at) {
        const Range all = problem.keys_seen_by(columns);
        const Range some = overlap(all, keys);
        if (some.size() == 0) return;
        const std::int64_t row = some.begin - keys.begin;
        const bool started = some.begin > all.begin;
        const ScoreTile tile =
            scores(problem, some, columns, k.from(row), transposed(q_transposed_, at, columns));
        kernels_.advance_softmax(tile, dropout_, state(at, columns, started));
        multiply(results_.from(at), {tile.data, {1, tile.columns}}, v.from(row), columns.size(),
                 results_.stride, tile.rows, started);
      });
    }
    for_tiles(block, [&](Range columns, std::int64_t at) {
      const SoftmaxState done = state(at, columns, problem.keys_seen_by(columns).size() > 0);
      kernels_.finish_softmax(problem.query_rows(logsumexp_, columns, 1, results_.size), done);
      kernels_.unpack_rows(problem.query_rows(out_, columns, value_width_, size_), done.results,
                           done.sums, 1);
    });
  }

  // Of the tile that starts `at` columns into the block.
  SoftmaxState state(std::int64_t at, Range columns, bool started) const {
    const std::int64_t offset = at * results_.size;
    return {maxima_ + offset, sums_ + offset, results_.from(at), columns.size(), started};
  }

  const std::int64_t block_columns_;
  ScratchRows q_transposed_;
  ScratchRows results_;
  std::byte* maxima_ = nullptr;
  std::byte* sums_ = nullptr;
};

}  // namespace serrate::detail::cpu::attention
