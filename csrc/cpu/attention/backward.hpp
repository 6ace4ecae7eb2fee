// The backward pass. It makes the weights p again from the scores and the logsumexp. With a row for
// each key, and ' for a transpose, a tile takes five products:
//
//   s = k q'    dp = v dout'    ds = p * (dp - delta)    dv += p dout    dk += ds q    dq += ds' k
//
// A gradient adds up its tiles in order, whether a task writes all three or only some.
//
// delta is dot(out, dout). A half type's `out` is too coarse for that, since dp - delta cancels
// whatever the values have in common. There delta is the mean of dp under p, from a first pass.
#pragma once

#include <algorithm>
#include <cstring>

#include "cpu/attention/schedule.hpp"
#include "cpu/attention/worker.hpp"

namespace serrate::detail::cpu::attention {

class Backward : Worker {
 public:
  // For half types, tasks of columns leave their deltas in `shared_deltas` for tasks of keys.
  Backward(const Tiling& tiling, const AttentionGradients& gradients, std::byte* shared_deltas)
      : Worker(tiling, 3 * tiling.launch.key_width + 2 * tiling.launch.value_width),
        is_half_(size_ < compute_size_),
        shared_deltas_(shared_deltas),
        out_(launch_.out, launch_.heads, v_.width, size_),
        cotangent_(gradients.out_cotangent, v_.width, size_),
        logsumexp_cotangent_(gradients.logsumexp_cotangent, launch_.heads, 1, compute_size_),
        dq_(result(gradients.q, launch_.queries, launch_.heads, q_.width)),
        dk_(result(gradients.k, launch_.keys, launch_.groups, k_.width)),
        dv_(result(gradients.v, launch_.keys, launch_.groups, v_.width)) {
    make_room(tile_keys_);
  }

  void run(const Problem& problem, const Task& task, const Problem* next) {
    writes_dq_ = task.results != Results::of_keys;
    writes_dk_ = task.results != Results::of_columns;
    const Range columns = writes_dk_ ? Range{0, problem.columns} : task.part;
    const Range keys = writes_dq_ ? Range{0, problem.keys} : task.part;
    // With one block, a tile of keys is complete as soon as it has gone by.
    keeps_sums_ = writes_dk_ && columns.size() > block_columns_;
    if (keeps_sums_) {
      if (keys.size() > key_capacity_) make_room(keys.size());
      clear_key_sums(keys.size());
    }
    for_blocks(problem, columns, keys, next, {&dq_, &q_, &cotangent_, &out_},
               {&dk_, &dv_, &v_, &k_}, [&](Range block) { run_block(problem, block, keys); });
    if (keeps_sums_) {
      write_key_sums(problem, keys);
    } else if (writes_dk_) {
      const Range seen = overlap(keys, problem.keys_seen_by(columns));
      write_unseen(problem, overlap(keys, {0, seen.begin}));
      write_unseen(problem, overlap(keys, {seen.end, keys.end}));
    }
  }

 private:
  void make_room(std::int64_t keys) {
    key_capacity_ = keys;
    allocate([this] {
      cotangent_columns_ = reserve(block_columns_, v_.width);
      packed_q_ = reserve(block_columns_, q_.width);
      packed_cotangent_ = reserve(block_columns_, v_.width);
      terms_ = reserve(5, block_columns_);
      ds_ = reserve(tile_keys_, tile_columns_).data;
      dq_sums_ = reserve(block_columns_, q_.width);
      dk_sums_ = reserve(key_capacity_, k_.width);
      dv_sums_ = reserve(key_capacity_, v_.width);
    });
  }

  void run_block(const Problem& problem, Range block, Range keys) {
    const Range seen = overlap(keys, problem.keys_seen_by(block));
    if (seen.size() == 0 && !writes_dq_) return;
    pack_block(problem, block, seen.size() > tiling_.columns);
    complete_terms(problem, block);
    const bool add = problem.columns > tiling_.columns;
    const bool by_tile = writes_dk_ && !keeps_sums_;
    for_keys(problem, block, keys, [&](Range some) {
      if (by_tile && add) clear_key_sums(some.size());
      for_tiles(problem, block, some, keys.begin, [&](const Tile& tile) {
        run_tile(problem, tile, tile.keys.begin - (keeps_sums_ ? keys.begin : some.begin), add);
      });
      if (by_tile) write_key_sums(problem, some);
    });
    if (!writes_dq_) return;
    write(dq_, problem.query_rows(dq_, block), dq_sums_.from(0), terms(0).factors, launch_.scale);
  }

  void pack_block(const Problem& problem, Range block, bool reused) {
    const HeadRows cotangent = problem.query_rows(cotangent_, block);
    rare_ = kernels_.query_terms(
        terms(0), problem.query_rows(out_, block), cotangent, problem.query_rows(logsumexp_, block),
        logsumexp_cotangent_.data != nullptr ? problem.query_rows(logsumexp_cotangent_, block)
                                             : HeadRows{});
    pack_columns(cotangent_columns_, problem, cotangent_, block, 1);
    pack_columns(q_columns_, problem, q_, block, launch_.scale);
    if (!writes_dk_) return;
    // A query that sees no key passes no gradient, even if it or its cotangent is NaN.
    const std::byte* factors = rare_.blind ? terms(0).factors : nullptr;
    block_q_ = readable(problem.query_rows(q_, block), packed_q_, reused, factors);
    block_cotangent_ = readable(cotangent, packed_cotangent_, reused, factors);
  }

  // A tile that has all the keys needs no pass before it.
  bool finds_deltas_by_tile(const Problem& problem) const {
    return is_half_ && problem.keys <= tiling_.keys;
  }

  // Works out the terms that take all the keys, even those of other tasks.
  void complete_terms(const Problem& problem, Range block) {
    if (!is_half_ && !rare_.swamped) return;
    std::memset(terms_.at(3), 0, terms_.at(5) - terms_.at(3));
    if (finds_deltas_by_tile(problem)) return;
    const bool finds_deltas = is_half_ && writes_dq_;
    if (finds_deltas || rare_.swamped) {
      for_keys(problem, block, {0, problem.keys}, [&](Range some) {
        for_tiles(problem, block, some, 0, [&](const Tile& tile) {
          const ScoreTile p = scores(problem, tile);
          if (finds_deltas) dot_products(ds_, problem, tile, tile.v, cotangent_columns_, 1);
          kernels_.add_weights(p, finds_deltas ? ds_ : nullptr, score_outputs_.dropout,
                               terms(tile.at));
        });
      });
    }
    if (finds_deltas) kernels_.finish_deltas(terms(0), block.size());
    if (!is_half_ || (writes_dq_ && writes_dk_)) return;
    std::byte* own = terms(0).deltas;
    std::byte* shared = shared_deltas_ + (problem.columns_before() + block.begin) * compute_size_;
    std::memcpy(writes_dq_ ? shared : own, writes_dq_ ? own : shared, block.size() * compute_size_);
  }

  // The tile's keys have the rows of dk_sums_ and dv_sums_ from `row` on, and may `add` to them.
  void run_tile(const Problem& problem, const Tile& tile, std::int64_t row, bool add) {
    const ScoreTile p = scores(problem, tile);
    const std::int64_t columns = tile.columns.size();
    dot_products(ds_, problem, tile, tile.v, cotangent_columns_, 1);
    QueryTerms own = terms(tile.at);
    if (finds_deltas_by_tile(problem)) {
      kernels_.add_weights(p, ds_, score_outputs_.dropout, own);
      kernels_.finish_deltas(own, columns);
    }
    if (!rare_.swamped) own.sums = nullptr;
    kernels_.softmax_gradient(p, ds_, score_outputs_.slopes, score_outputs_.dropout, own);
    if (writes_dk_) {
      multiply(dv_sums_.from(row), {p.data, {p.columns, 1}}, block_cotangent_.from(tile.at), p.rows,
               dv_sums_.stride, columns, add);
      multiply(dk_sums_.from(row), {ds_, {p.columns, 1}}, block_q_.from(tile.at), p.rows,
               dk_sums_.stride, columns, add);
    }
    if (writes_dq_) {
      multiply(dq_sums_.from(tile.at), {ds_, {1, p.columns}}, tile.k, columns, dq_sums_.stride,
               p.rows, tile.started);
    }
  }

  // From `at` columns into the block.
  QueryTerms terms(std::int64_t at) const {
    const std::int64_t offset = at * compute_size_;
    return {terms_.at(0) + offset, terms_.at(1) + offset, terms_.at(2) + offset,
            terms_.at(3) + offset, terms_.at(4) + offset};
  }

  void clear_key_sums(std::int64_t keys) const {
    for (const PaddedRows& sums : {dk_sums_, dv_sums_}) {
      std::memset(sums.data, 0, sums.at(keys) - sums.data);
    }
  }

  void write_key_sums(const Problem& problem, Range keys) const {
    if (keys.size() == 0) return;
    write(dk_, problem.key_rows(dk_, keys), dk_sums_.from(0), nullptr, launch_.scale);
    write(dv_, problem.key_rows(dv_, keys), dv_sums_.from(0), nullptr, 1);
  }

  void write_unseen(const Problem& problem, Range keys) const {
    if (keys.size() > 0) clear_key_sums(std::min(keys.size(), tile_keys_));
    for (; keys.size() > 0; keys.begin += tile_keys_) {
      write_key_sums(problem, front(keys, tile_keys_));
    }
  }

  const bool is_half_;
  std::byte* const shared_deltas_;
  const Operand out_;
  const Operand cotangent_;
  const Operand logsumexp_cotangent_;
  const Operand dq_;
  const Operand dk_;
  const Operand dv_;

  // In scratch.
  PaddedRows cotangent_columns_;
  PaddedRows packed_q_;
  PaddedRows packed_cotangent_;
  PaddedRows terms_;
  std::byte* ds_ = nullptr;
  PaddedRows dq_sums_;
  PaddedRows dk_sums_;
  PaddedRows dv_sums_;
  std::int64_t key_capacity_ = 0;  // The rows of those two.

  // Of the task, and of its current block.
  bool writes_dq_ = true;
  bool writes_dk_ = true;    // And dv.
  bool keeps_sums_ = false;  // Whether the keys' sums last from block to block.
  RareQueries rare_{};
  PaddedRows block_q_;
  PaddedRows block_cotangent_;
};

}  // namespace serrate::detail::cpu::attention
