// The backward pass. With p the weights, which it makes again from the logsumexp, each tile takes:
//
//   s = k q'    dp = v dout'    ds = p * (dp - delta)    dv += p dout    dk += ds q    dq += ds' k
//
// A gradient adds up its tiles in order, whether a task writes all three or only some.
#pragma once

#include <cstring>

#include "cpu/attention/schedule.hpp"
#include "cpu/attention/worker.hpp"

namespace serrate::detail::cpu::attention {

class Backward : Worker {
 public:
  explicit Backward(const Tiling& tiling)
      : Worker(tiling),
        gradients_(*launch_.gradients),  // NOLINT(bugprone-unchecked-optional-access)
        q_gradient_(contiguous(gradients_.q, launch_.heads, key_width_)),
        k_gradient_(contiguous(gradients_.k, launch_.groups, key_width_)),
        v_gradient_(contiguous(gradients_.v, launch_.groups, value_width_)),
        logsumexp_cotangent_(contiguous(gradients_.logsumexp_cotangent, launch_.heads, 1)),
        block_columns_(block_columns(3 * key_width_ + 2 * value_width_)) {
    make_room(tile_keys_);
  }

  void run(const Problem& problem, const Task& task) {
    for_columns_ = task.results != Results::of_keys;
    for_keys_ = task.results != Results::of_columns;
    columns_ = for_keys_ ? Range{0, problem.columns} : task.part;
    keys_ = for_columns_ ? Range{0, problem.keys} : task.part;
    // With one block, the gradients of a tile of keys are complete as soon as it has gone by.
    keeps_sums_ = for_keys_ && columns_.size() > block_columns_;
    if (keeps_sums_) {
      if (keys_.size() > key_capacity_) make_room(keys_.size());
      clear_key_sums(keys_.size());
    }
    for (Range left = columns_; left.size() > 0; left.begin += block_columns_) {
      run_block(problem, front(left, block_columns_));
    }
    if (keeps_sums_) {
      write_key_gradients(problem, keys_);
    } else if (for_keys_) {
      const Range seen = overlap(keys_, problem.keys_seen_by(columns_));
      write_zeros(problem, overlap(keys_, {0, seen.begin}));
      write_zeros(problem, overlap(keys_, {seen.end, keys_.end}));
    }
  }

 private:
  void make_room(std::int64_t keys) {
    key_capacity_ = keys;
    allocate([this] {
      q_transposed_ = reserve(block_columns_, key_width_);
      cotangent_transposed_ = reserve(block_columns_, value_width_);
      q_ = reserve(block_columns_, key_width_);
      cotangent_ = reserve(block_columns_, value_width_);
      q_sums_ = reserve(block_columns_, key_width_);
      terms_ = reserve(3, block_columns_);
      score_cotangents_ = reserve(tile_keys_, tile_columns_).data;
      k_sums_ = reserve(key_capacity_, key_width_);
      v_sums_ = reserve(key_capacity_, value_width_);
    });
  }

  void run_block(const Problem& problem, Range block) {
    const Range seen = overlap(keys_, problem.keys_seen_by(block));
    if (seen.size() == 0 && !for_columns_) return;
    pack_block(problem, block, seen.size() > tiling_.columns);
    const bool reused = block.size() > tiling_.columns;
    for (std::int64_t first = tile_start(seen.begin); first < seen.end; first += tiling_.keys) {
      const Range keys = overlap(seen, {first, first + tiling_.keys});
      if (keys.size() == 0) break;
      const ScratchRows k = readable(problem.key_rows(launch_.k, keys, key_width_), k_, reused);
      const ScratchRows v = readable(problem.key_rows(launch_.v, keys, value_width_), v_, reused);
      const std::int64_t first_sum = keeps_sums_ ? keys_.begin : keys.begin;
      // A problem of one tile has nothing to add to.
      const bool add = problem.columns > tiling_.columns;
      if (for_keys_ && !keeps_sums_ && add) clear_key_sums(keys.size());
      for_tiles(block, [&](Range columns, std::int64_t at) {
        const Range all = problem.keys_seen_by(columns);
        const Range some = overlap(all, keys);
        if (some.size() == 0) return;
        const std::int64_t row = some.begin - keys.begin;
        const ScoreTile weights =
            scores(problem, some, columns, k.from(row), transposed(q_transposed_, at, columns));
        const std::int64_t stride = weights.columns;
        multiply({score_cotangents_, stride}, {v.at(row), {v.stride, 1}},
                 transposed(cotangent_transposed_, at, columns), some.size(), stride, value_width_,
                 false);
        kernels_.softmax_gradient(weights, score_cotangents_, slopes_, dropout_, terms(at));
        if (for_keys_) {
          multiply(v_sums_.from(some.begin - first_sum), {weights.data, {stride, 1}},
                   block_cotangent_.from(at), some.size(), v_sums_.stride, columns.size(), add);
          multiply(k_sums_.from(some.begin - first_sum), {score_cotangents_, {stride, 1}},
                   block_q_.from(at), some.size(), k_sums_.stride, columns.size(), add);
        }
        if (for_columns_) {
          multiply(q_sums_.from(at), {score_cotangents_, {1, stride}}, k.from(row), columns.size(),
                   q_sums_.stride, some.size(), some.begin > all.begin);
        }
      });
      if (for_keys_ && !keeps_sums_) write_key_gradients(problem, keys);
    }
    if (!for_columns_) return;
    kernels_.unpack_rows(problem.query_rows(q_gradient_, block, key_width_, size_), q_sums_.from(0),
                         terms(0).factors, launch_.scale);
  }

  void pack_block(const Problem& problem, Range block, bool reused) {
    const auto q = [&](Range columns) {
      return problem.query_rows(launch_.q, columns, key_width_, size_);
    };
    const auto cotangent = [&](Range columns) {
      return problem.query_rows(gradients_.out_cotangent, columns, value_width_, size_);
    };
    HeadRows logsumexp_cotangent{};
    if (gradients_.logsumexp_cotangent.buffer != nullptr) {
      logsumexp_cotangent = problem.query_rows(logsumexp_cotangent_, block, 1, terms_.size);
    }
    const bool all_see = kernels_.query_terms(
        terms(0), problem.query_rows(out_, block, value_width_, size_), cotangent(block),
        problem.query_rows(logsumexp_, block, 1, terms_.size), logsumexp_cotangent);
    for_tiles(block, [&](Range columns, std::int64_t at) {
      kernels_.pack_columns(transposed(q_transposed_, at, columns), q(columns), launch_.scale);
      kernels_.pack_columns(transposed(cotangent_transposed_, at, columns), cotangent(columns), 1);
    });
    if (!for_keys_) return;
    // A query that sees no key passes no gradient, even if it or its cotangent is NaN.
    const std::byte* factors = all_see ? nullptr : terms(0).factors;
    block_q_ = readable(q(block), q_, reused, factors);
    block_cotangent_ = readable(cotangent(block), cotangent_, reused, factors);
  }

  // Of the tile that starts `at` columns into the block.
  QueryTerms terms(std::int64_t at) const {
    const std::int64_t offset = at * terms_.size;
    return {terms_.at(0) + offset, terms_.at(1) + offset, terms_.at(2) + offset};
  }

  void clear_key_sums(std::int64_t keys) const {
    for (const ScratchRows& sums : {k_sums_, v_sums_}) {
      std::memset(sums.data, 0, sums.at(keys) - sums.data);
    }
  }

  void write_key_gradients(const Problem& problem, Range keys) const {
    if (keys.size() == 0) return;
    kernels_.unpack_rows(problem.key_rows(k_gradient_, keys, key_width_), k_sums_.from(0), nullptr,
                         launch_.scale);
    kernels_.unpack_rows(problem.key_rows(v_gradient_, keys, value_width_), v_sums_.from(0),
                         nullptr, 1);
  }

  // As sums of nothing, which under a negative scale are -0.
  void write_zeros(const Problem& problem, Range keys) const {
    if (keys.size() > 0) clear_key_sums(std::min(keys.size(), tile_keys_));
    for (; keys.size() > 0; keys.begin += tile_keys_) {
      write_key_gradients(problem, front(keys, tile_keys_));
    }
  }

  const AttentionGradients& gradients_;
  const HeadsOperand q_gradient_;
  const HeadsOperand k_gradient_;
  const HeadsOperand v_gradient_;
  const HeadsOperand logsumexp_cotangent_;
  const std::int64_t block_columns_;

  // In scratch.
  ScratchRows q_transposed_;
  ScratchRows cotangent_transposed_;
  ScratchRows q_;
  ScratchRows cotangent_;
  ScratchRows q_sums_;
  ScratchRows terms_;
  std::byte* score_cotangents_ = nullptr;
  ScratchRows k_sums_;
  ScratchRows v_sums_;
  std::int64_t key_capacity_ = 0;  // The rows of those two.

  // Of the task.
  bool for_columns_ = true;
  bool for_keys_ = true;
  Range columns_;
  Range keys_;
  bool keeps_sums_ = false;  // Whether the keys' sums last from block to block.
  ScratchRows block_q_;
  ScratchRows block_cotangent_;
};

}  // namespace serrate::detail::cpu::attention
