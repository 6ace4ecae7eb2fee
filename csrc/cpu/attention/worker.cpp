// The steps that the forward and backward passes share.
#include "cpu/attention/worker.hpp"

#include <algorithm>

namespace serrate::detail::cpu::attention {
namespace {

// Half of a small L2.
constexpr std::int64_t kBlockBytes = 256 << 10;

std::int64_t most_columns(const Tiling& tiling) {
  return tiling.padded(tiling.launch.queries.max_length() * tiling.heads);
}

std::int64_t columns_in_block(const Tiling& tiling, std::int64_t elements) {
  const std::int64_t tile_bytes = tiling.columns * elements * tiling.gemm.compute_size;
  const std::int64_t tiles = std::clamp<std::int64_t>(kBlockBytes / tile_bytes, 2, 16);
  return std::min(tiles * tiling.columns, most_columns(tiling));
}

}  // namespace

Worker::Worker(const Tiling& tiling, std::int64_t pair_work)
    : tiling_(tiling),
      launch_(tiling.launch),
      kernels_(*kernels().attention[static_cast<int>(launch_.dtype)]),
      size_(tiling.gemm.size),
      compute_size_(tiling.gemm.compute_size),
      q_(launch_.q, launch_.key_width, size_),
      k_(launch_.k, launch_.key_width, size_),
      v_(launch_.v, launch_.value_width, size_),
      logsumexp_(launch_.logsumexp, launch_.heads, 1, compute_size_),
      tile_keys_(std::min(tiling.keys, launch_.keys.max_length())),
      tile_columns_(std::min(tiling.columns, most_columns(tiling))),
      block_columns_(columns_in_block(tiling, pair_work)),
      pair_work_(pair_work) {
  if (launch_.score.program != nullptr) interpreter_.emplace(tiling);
}

Worker::~Worker() {
  if (streams_) kernels().fence();
}

PaddedRows Worker::reserve(std::int64_t rows, std::int64_t width) {
  const PaddedRows room{placing_ && scratch_ ? scratch_->data() + reserved_ : nullptr,
                        tiling_.padded(width), compute_size_, width};
  reserved_ += round_up(rows * room.stride * room.size, kLineBytes);
  return room;
}

void Worker::lay_out_shared() {
  q_columns_ = reserve(block_columns_, q_.width);
  packed_k_ = reserve(tile_keys_, k_.width);
  packed_v_ = reserve(tile_keys_, v_.width);
  const auto tile = [this] { return reserve(tile_keys_, tile_columns_).data; };
  scores_ = tile();
  if (launch_.score.score >= 0) score_outputs_.scores = tile();
  if (launch_.score.slope >= 0 && launch_.gradients) score_outputs_.slopes = tile();
  if (launch_.score.dropout >= 0) score_outputs_.dropout = tile();
}

Operand Worker::result(Memory memory, const Segmentation& batch, std::int64_t heads,
                       std::int64_t width) {
  Operand operand(memory, heads, width, size_);
  const bool whole_lines =
      (reinterpret_cast<std::uintptr_t>(operand.data) | operand.head_stride) % kLineBytes == 0;
  operand.streamed =
      whole_lines && size_ == compute_size_ && batch.total() * operand.row_stride >= kStreamedBytes;
  streams_ |= operand.streamed;
  return operand;
}

void Worker::prefetch(RowPrefetcher& ahead, const Problem& problem, Range columns, Range keys,
                      Operands of_columns, Operands of_keys, std::int64_t pairs) const {
  ahead.count = 0;
  ahead.credit = 0;
  if (keys.size() == 0) return;
  std::int64_t total = 0;
  const auto push = [&](const HeadRows& rows) {
    const std::int64_t bytes = rows.width * size_;
    if (rows.heads > 1 && rows.head_stride != bytes) return;
    const std::int64_t count = rows.heads == 1 ? rows.count : divide_up(rows.count, rows.heads);
    ahead.stack[ahead.count++] = {reinterpret_cast<std::uintptr_t>(rows.data), rows.row_stride,
                                  rows.heads * bytes, count};
    total += count;
  };
  for (const Operand* operand : of_keys) {
    if (!operand->streamed) push(problem.key_rows(*operand, keys));
  }
  for (const Operand* operand : of_columns) {
    if (!operand->streamed) push(problem.query_rows(*operand, columns));
  }
  // A little faster than evenly, so that the last rows have time to arrive.
  ahead.work_per_row = pairs * pair_work_ / (total + total / 8 + 1) + 1;
}

void Worker::pack_columns(PaddedRows room, const Problem& problem, const Operand& operand,
                          Range block, double scale) const {
  if (problem.is_narrow()) {
    return kernels_.pack_rows(room.from(0), problem.query_rows(operand, block), nullptr);
  }
  for_columns(block, [&](Range columns, std::int64_t at) {
    kernels_.pack_columns({room.at(at), tiling_.padded(columns.size())},
                          problem.query_rows(operand, columns), scale);
  });
}

PaddedRows Worker::readable(const HeadRows& rows, PaddedRows room, bool reused,
                            const std::byte* factors) const {
  if (!reused && factors == nullptr && rows.heads == 1 && size_ == compute_size_ &&
      rows.width == room.stride) {
    return {rows.data, size_ == 4 ? rows.row_stride / 4 : rows.row_stride / 8, size_};
  }
  kernels_.pack_rows(room.from(0), rows, factors);
  return room;
}

ScoreTile Worker::dot_products(std::byte* to, const Problem& problem, const Tile& tile,
                               OutputMatrix keys, PaddedRows room, double scale) {
  const ScoreTile made{to, tile.keys.size(), tiling_.padded(tile.columns.size())};
  const Matrix a{keys.data, {keys.stride, 1}};
  if (problem.is_narrow()) {
    kernels_.dot({{to, made.columns},
                  a,
                  room.from(0),
                  made.rows,
                  problem.columns,
                  room.stride,
                  false,
                  &next_keys_,
                  &next_block_},
                 scale);
  } else {
    multiply({to, made.columns}, a, {room.at(tile.at), made.columns}, made.rows, made.columns,
             room.width, false);
  }
  return made;
}

ScoreTile Worker::scores(const Problem& problem, const Tile& tile) {
  ScoreTile made = dot_products(scores_, problem, tile, tile.k, q_columns_, launch_.scale);
  if (interpreter_) interpreter_->run(problem, tile.keys, tile.columns, made, score_outputs_);
  if (score_outputs_.scores != nullptr) made.data = score_outputs_.scores;
  if (!problem.all_visible(tile.keys, tile.columns)) {
    kernels_.mask(made, problem.band(tile.keys.begin, tile.columns.begin));
  }
  return made;
}

}  // namespace serrate::detail::cpu::attention
