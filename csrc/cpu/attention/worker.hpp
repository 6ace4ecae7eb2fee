// What one thread needs for either pass: its scratch, packed operands, products and scores.
//
// Both passes walk a problem in the same order. A block of columns is packed once, and stays in L2.
// The keys go by a tile at a time, and each meets every tile of the block that sees it.
#pragma once

#include <cstdint>
#include <optional>

#include "cpu/attention/problem.hpp"
#include "cpu/attention/score.hpp"
#include "cpu/runtime/scratch.hpp"

namespace serrate::detail::cpu::attention {

// Rows in scratch, each a whole number of vectors.
struct ScratchRows {
  std::byte* data = nullptr;
  std::int64_t stride = 0;
  std::int64_t size = 0;  // Of an element.

  std::byte* at(std::int64_t row) const { return data + row * stride * size; }
  OutputMatrix from(std::int64_t row) const { return {at(row), stride}; }
};

class Worker {
 protected:
  explicit Worker(const Tiling& tiling);

  // Calls `lay_out`, which takes the pass's scratch with `reserve`: first to measure it, and then
  // to place it.
  void allocate(auto lay_out) {
    for (const bool measured : {false, true}) {
      if (measured) scratch_.emplace(reserved_);
      reserved_ = 0;
      lay_out();
      lay_out_shared();
    }
  }
  ScratchRows reserve(std::int64_t rows, std::int64_t width);

  // How many columns to put in a block, if each takes this many elements of scratch.
  std::int64_t block_columns(std::int64_t elements) const;

  // A contiguous (rows, heads, width) result.
  static HeadsOperand contiguous(Memory memory, std::int64_t heads, std::int64_t width) {
    return {memory, 0, heads * width, width};
  }

  // Calls visit(columns, at) for each tile of a block, with how far into the block it starts.
  void for_tiles(Range block, auto visit) const {
    for (Range left = block; left.size() > 0; left.begin += tiling_.columns) {
      visit(front(left, tiling_.columns), left.begin - block.begin);
    }
  }

  std::int64_t tile_start(std::int64_t key) const {
    return key < tiling_.keys ? 0 : key - key % tiling_.keys;
  }

  // Where such a tile is kept transposed, in a block's room.
  OutputMatrix transposed(ScratchRows room, std::int64_t at, Range columns) const {
    return {room.at(at), tiling_.padded(columns.size())};
  }

  // Rows for a product to read: where they lie if they can be and are not `reused`, and otherwise
  // packed into `room`.
  ScratchRows readable(const HeadRows& rows, ScratchRows room, bool reused,
                       const std::byte* factors = nullptr) const;

  // sums = a b, or sums += a b.
  void multiply(OutputMatrix sums, Matrix a, OutputMatrix b, std::int64_t rows,
                std::int64_t columns, std::int64_t depth, bool add);

  // The final scores of a tile, from its keys and its transposed, scaled queries. It also fills
  // `slopes_` and `dropout_`.
  ScoreTile scores(const Problem& problem, Range keys, Range columns, OutputMatrix k,
                   OutputMatrix q);

  const Tiling& tiling_;
  const AttentionLaunch& launch_;
  const AttentionKernels& kernels_;
  const std::int64_t size_;  // Of an element of the dtype.
  const std::int64_t key_width_;
  const std::int64_t value_width_;
  const HeadsOperand out_;
  const HeadsOperand logsumexp_;
  const std::int64_t tile_keys_;     // The most that any tile of this launch has.
  const std::int64_t tile_columns_;  //

  ScratchRows k_;
  ScratchRows v_;
  std::byte* slopes_ = nullptr;  // Null unless the ScoreProgram gives them.
  std::byte* dropout_ = nullptr;

 private:
  void lay_out_shared();

  std::optional<ScoreInterpreter> interpreter_;
  std::optional<Scratch> scratch_;
  std::int64_t reserved_ = 0;
  std::byte* scores_ = nullptr;
};

}  // namespace serrate::detail::cpu::attention
