// What one thread needs for either pass: its scratch, its loops, and the scores of a tile.
//
// Both passes walk a problem in the same order. A block of columns is packed once, and stays in L2.
// The keys go by a tile at a time, and each meets every tile of the block that sees it.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>

#include "cpu/attention/problem.hpp"
#include "cpu/attention/score.hpp"
#include "cpu/runtime/scratch.hpp"

namespace serrate::detail::cpu::attention {

// Rows in the compute type, each a whole number of vectors.
struct PaddedRows {
  std::byte* data = nullptr;
  std::int64_t stride = 0;
  std::int64_t size = 0;   // Of an element.
  std::int64_t width = 0;  // Without the padding.

  std::byte* at(std::int64_t row) const { return data + row * stride * size; }
  OutputMatrix from(std::int64_t row) const { return {at(row), stride}; }
};

// The pairs that are worked on at once.
struct Tile {
  Range keys;
  Range columns;
  std::int64_t at;  // How many columns into its block it starts.
  bool started;     // Whether these columns have met earlier keys.
  OutputMatrix k;
  OutputMatrix v;
};

class Worker {
 public:
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

 protected:
  using Operands = std::initializer_list<const Operand*>;

  // `pair_work` is the multiply-adds for one query and key. It is also about as many elements as
  // the pass keeps for each column of a block.
  Worker(const Tiling& tiling, std::int64_t pair_work);
  ~Worker();

  // Calls `lay_out`, which takes the pass's scratch with `reserve`: first to measure it, and then
  // to place it.
  void allocate(auto lay_out) {
    for (const bool measured : {false, true}) {
      if (measured) scratch_.emplace(reserved_);
      placing_ = measured;
      reserved_ = 0;
      lay_out_shared();
      lay_out();
    }
  }
  PaddedRows reserve(std::int64_t rows, std::int64_t width);

  // A contiguous result, with a vector for each of `heads` in each row of `batch`.
  Operand result(Memory memory, const Segmentation& batch, std::int64_t heads, std::int64_t width);
  void write(const Operand& to, const HeadRows& rows, OutputMatrix from, const std::byte* factors,
             double scale) const {
    kernels_.unpack_rows(rows, from, factors, scale, to.streamed);
  }

  // Calls visit(block) for each block of these columns. Meanwhile the products fetch the start of
  // the next block, or of the problem `next`, from the operands that are listed.
  void for_blocks(const Problem& problem, Range columns, Range keys, const Problem* next,
                  Operands of_columns, Operands of_keys, auto visit) {
    for (; columns.size() > 0; columns.begin += block_columns_) {
      const Range block = front(columns, block_columns_);
      const bool last = block.end == columns.end;
      next_block_.count = 0;
      if (!last || next != nullptr) {
        const Problem& later = last ? *next : problem;
        const Range later_block =
            front(last ? Range{0, later.columns} : Range{block.end, columns.end}, block_columns_);
        Range later_keys = later.keys_seen_by(later_block);
        if (!last) later_keys = overlap(later_keys, keys);
        prefetch(next_block_, later, later_block, front(later_keys, tiling_.keys), of_columns,
                 of_keys, pairs_of(block, overlap(keys, problem.keys_seen_by(block))));
      }
      visit(block);
    }
  }

  // Calls visit(columns, at) for each tile's worth of a block.
  void for_columns(Range block, auto visit) const {
    for (Range left = block; left.size() > 0; left.begin += tiling_.columns) {
      visit(front(left, tiling_.columns), left.begin - block.begin);
    }
  }

  // Calls visit(some) for each tile's worth of the keys that a block sees.
  void for_keys(const Problem& problem, Range block, Range keys, auto visit) {
    Range left = overlap(keys, problem.keys_seen_by(block));
    std::int64_t end = left.begin < tiling_.keys ? 0 : left.begin - left.begin % tiling_.keys;
    for (; left.size() > 0; left.begin = end) {
      end += tiling_.keys;
      const Range some = overlap(left, {0, end});
      if (end < left.end) {
        prefetch(next_keys_, problem, {}, front({end, left.end}, tiling_.keys), {}, {&k_, &v_},
                 pairs_of(block, some));
      }
      visit(some);
    }
  }

  // Calls visit(tile) for the part of these keys that each tile of a block sees. The task began at
  // `first_key`.
  void for_tiles(const Problem& problem, Range block, Range keys, std::int64_t first_key,
                 auto visit) {
    const bool reused = block.size() > tiling_.columns;
    const PaddedRows k = readable(problem.key_rows(k_, keys), packed_k_, reused);
    const PaddedRows v = readable(problem.key_rows(v_, keys), packed_v_, reused);
    for_columns(block, [&](Range columns, std::int64_t at) {
      const Range seen = problem.keys_seen_by(columns);
      const Range some = overlap(seen, keys);
      if (some.size() == 0) return;
      const bool started = some.begin > std::max(seen.begin, first_key);
      const std::int64_t row = some.begin - keys.begin;
      visit(Tile{some, columns, at, started, k.from(row), v.from(row)});
    });
  }

  // Keeps a block's columns in the form that `dot_products` reads. One of the two applies `scale`.
  void pack_columns(PaddedRows room, const Problem& problem, const Operand& operand, Range block,
                    double scale) const;

  // Rows for a product to read: where they lie if they can be and are not `reused`, and otherwise
  // packed into `room`. Rows of one head lie far apart, and so share few of the cache's sets.
  PaddedRows readable(const HeadRows& rows, PaddedRows room, bool reused,
                      const std::byte* factors = nullptr) const;

  // sums = a b, or sums += a b.
  void multiply(OutputMatrix sums, Matrix a, OutputMatrix b, std::int64_t rows,
                std::int64_t columns, std::int64_t depth, bool add) {
    kernels_.multiply({sums, a, b, rows, columns, depth, add, &next_keys_, &next_block_});
  }

  // Fills a tile with the products of `keys` and the columns that were packed into `room`.
  ScoreTile dot_products(std::byte* to, const Problem& problem, const Tile& tile, OutputMatrix keys,
                         PaddedRows room, double scale);

  // A tile's final scores, once `q_columns_` holds its block. It also fills `score_outputs_`.
  ScoreTile scores(const Problem& problem, const Tile& tile);

  const Tiling& tiling_;
  const AttentionLaunch& launch_;
  const AttentionKernels& kernels_;
  const std::int64_t size_;  // Of an element of the dtype.
  const std::int64_t compute_size_;
  const Operand q_;
  const Operand k_;
  const Operand v_;
  const Operand logsumexp_;

  // The most that any tile or block of this launch has.
  const std::int64_t tile_keys_;
  const std::int64_t tile_columns_;
  const std::int64_t block_columns_;

  PaddedRows q_columns_;
  ScoreOutputs score_outputs_;

 private:
  void lay_out_shared();
  // About half of the products work on the padding too.
  std::int64_t pairs_of(Range columns, Range keys) const {
    return (columns.size() + tiling_.padded(columns.size())) / 2 * keys.size();
  }
  // Has the products fetch some rows of the listed operands, while they work on so many `pairs`.
  void prefetch(RowPrefetcher& ahead, const Problem& problem, Range columns, Range keys,
                Operands of_columns, Operands of_keys, std::int64_t pairs) const;

  const std::int64_t pair_work_;
  std::optional<ScoreInterpreter> interpreter_;
  std::optional<Scratch> scratch_;
  std::int64_t reserved_ = 0;
  bool placing_ = false;
  bool streams_ = false;
  PaddedRows packed_k_;
  PaddedRows packed_v_;
  std::byte* scores_ = nullptr;
  RowPrefetcher next_keys_;
  RowPrefetcher next_block_;
};

}  // namespace serrate::detail::cpu::attention
