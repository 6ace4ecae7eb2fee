// The steps that the forward and backward passes share.
#include "cpu/attention/worker.hpp"

#include <algorithm>

namespace serrate::detail::cpu::attention {
namespace {

// About half of a small L2.
constexpr std::int64_t kBlockBytes = 256 << 10;

}  // namespace

Worker::Worker(const Tiling& tiling)
    : tiling_(tiling),
      launch_(tiling.launch),
      kernels_(*kernels().attention[static_cast<int>(launch_.dtype)]),
      size_(tiling.gemm.size),
      key_width_(launch_.key_width),
      value_width_(launch_.value_width),
      out_(contiguous(launch_.out, launch_.heads, value_width_)),
      logsumexp_(contiguous(launch_.logsumexp, launch_.heads, 1)),
      tile_keys_(std::min(tiling.keys, launch_.keys.max_length())),
      tile_columns_(
          std::min(tiling.columns, tiling.padded(launch_.queries.max_length() * tiling.heads))) {
  if (launch_.score.program != nullptr) interpreter_.emplace(tiling);
}

ScratchRows Worker::reserve(std::int64_t rows, std::int64_t width) {
  const ScratchRows reserved{scratch_ ? scratch_->data() + reserved_ : nullptr,
                             tiling_.padded(width), tiling_.gemm.compute_size};
  reserved_ += round_up(rows * reserved.stride * reserved.size, kLineBytes);
  return reserved;
}

void Worker::lay_out_shared() {
  k_ = reserve(tile_keys_, key_width_);
  v_ = reserve(tile_keys_, value_width_);
  scores_ = reserve(tile_keys_, tile_columns_).data;
  if (launch_.gradients && launch_.score.slope >= 0) {
    slopes_ = reserve(tile_keys_, tile_columns_).data;
  }
  if (launch_.score.dropout >= 0) dropout_ = reserve(tile_keys_, tile_columns_).data;
}

std::int64_t Worker::block_columns(std::int64_t elements) const {
  const std::int64_t tile_bytes = tiling_.columns * elements * tiling_.gemm.compute_size;
  const std::int64_t longest = launch_.queries.max_length() * tiling_.heads;
  const std::int64_t tiles = std::max<std::int64_t>(kBlockBytes / tile_bytes, 2);
  return std::min(tiles * tiling_.columns, tiling_.padded(longest));
}

ScratchRows Worker::readable(const HeadRows& rows, ScratchRows room, bool reused,
                             const std::byte* factors) const {
  if (!reused && factors == nullptr && rows.heads == 1 && size_ == room.size &&
      rows.width == room.stride) {
    return {rows.data, size_ == 4 ? rows.row_stride / 4 : rows.row_stride / 8, size_};
  }
  kernels_.pack_rows(room.from(0), rows, factors);
  return room;
}

void Worker::multiply(OutputMatrix sums, Matrix a, OutputMatrix b, std::int64_t rows,
                      std::int64_t columns, std::int64_t depth, bool add) {
  PrefetchStream none;
  tiling_.gemm.multiply(
      {a, b.data, {b.stride, tiling_.gemm.tile_columns}, sums, rows, columns, depth, add}, none,
      none);
}

ScoreTile Worker::scores(const Problem& problem, Range keys, Range columns, OutputMatrix k,
                         OutputMatrix q) {
  const ScoreTile tile{scores_, keys.size(), tiling_.padded(columns.size())};
  multiply({tile.data, tile.columns}, {k.data, {k.stride, 1}}, q, tile.rows, tile.columns,
           key_width_, false);
  if (interpreter_) interpreter_->run(problem, keys, columns, tile, slopes_, dropout_);
  if (!problem.all_visible(keys, columns)) {
    kernels_.mask(tile, problem.band(keys.begin, columns.begin));
  }
  return tile;
}

}  // namespace serrate::detail::cpu::attention
