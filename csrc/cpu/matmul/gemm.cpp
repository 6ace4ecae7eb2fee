// The loops around the microkernel, after BLIS.
//
//   for each block of the depth:  pack that block of b into panels, to stay in L2
//     for each row panel of a:    pack it, to stay in L1
//       for each panel of b:      run the microkernel on one tile, in registers
//
// A problem is never wider than one block of `b`, since partition.hpp has split its columns. Unlike
// in BLIS, a row panel is packed just before its only use, so there is no large packed `a` for
// threads to share and wait for. Packing is cheap because its source was prefetched during earlier
// tiles, and it is skipped for an operand that is small or little reused.
#include "cpu/matmul/gemm.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "cpu/runtime/host.hpp"

namespace serrate::detail::cpu {
namespace {

// An operand that spans less than this fits in L1 without packing.
constexpr std::int64_t kSmallBytes = 32 << 10;

// Packing `a` does not pay if `b` has no more panels than this.
constexpr std::int64_t kFewPanels = 4;

// Smaller blocks of `b` lie close enough together for the hardware prefetcher.
constexpr std::int64_t kFetchedBytes = 1024;

// The size of a packed block of `b`.
constexpr std::int64_t kMinBlockBytes = 128 << 10;
constexpr std::int64_t kMaxBlockBytes = 512 << 10;

// The most scratch for sums that `out` cannot hold.
constexpr std::int64_t kSumsBytes = 1 << 20;

// Paired kernels get half of the usual block of `b` and half of the sums. They are too fast to
// hide a miss in L2, which must hold both, and the next block.
std::int64_t cache_share(const MatmulKernels& kernels, std::int64_t bytes) {
  return kernels.paired ? bytes / 2 : bytes;
}

// The height of a row panel if `a` is column-major, so that packing reads whole cache lines and
// transposes whole squares.
std::int64_t tall_panel_rows(const MatmulKernels& kernels) {
  return round_up(48, kernels.tile_rows);
}

// The packed elements that hold this much of the depth.
std::int64_t packed_depth(const MatmulKernels& kernels, std::int64_t depth) {
  return kernels.paired ? round_up(depth, kPairedDepthUnit) / 2 : depth;
}

// Spreads the prefetches of a matrix over `tiles` microkernel calls. Empty if no axis is
// contiguous.
PrefetchStream prefetch_stream(const Matrix& x, std::int64_t rows, std::int64_t columns,
                               std::int64_t size, std::int64_t tiles) {
  if (x.strides.column != 1) {
    return x.strides.row == 1 ? prefetch_stream(transposed(x), columns, rows, size, tiles)
                              : PrefetchStream{};
  }
  if (x.strides.row == columns) columns *= std::exchange(rows, 1);
  const std::int64_t lines = rows * (columns * size / kLineBytes + 1);
  return {.run = reinterpret_cast<std::uintptr_t>(x.data),
          .runs = rows,
          .run_bytes = columns * size,
          .stride_bytes = x.strides.row * size,
          .lines_per_tile = divide_up(lines, tiles)};
}

}  // namespace

std::int64_t Gemm::max_columns(const MatmulKernels& kernels, std::int64_t depth) {
  // The other half of L2 is left for `a` and the output. AMD's L3 keeps up with the microkernel, so
  // there it is better to pack `a` for fewer blocks.
  static const std::int64_t block_bytes =
      is_amd_processor() ? kMaxBlockBytes
                         : std::clamp(l2_cache_bytes() / 2, kMinBlockBytes, kMaxBlockBytes);
  // A shallow block is counted as deeper, which bounds the size of a row panel's sums.
  const std::int64_t counted =
      std::clamp(packed_depth(kernels, depth), kBlockDepth / 4, kBlockDepth);
  const std::int64_t panel_bytes = counted * kernels.tile_columns * kernels.compute_size;
  return cache_share(kernels, block_bytes) / panel_bytes * kernels.tile_columns;
}

Gemm::Gemm(const MatmulKernels& kernels, const GemmProblem& largest, BlockConsumer* consumer)
    : kernels_(kernels),
      blocking_(kernels, kernels.block_depth, consumer),
      offsets_(offsets_for(largest)),
      scratch_(offsets_.end) {
  if (kernels_.acquire != nullptr) kernels_.acquire();
}

Gemm::~Gemm() {
  if (kernels_.release != nullptr) kernels_.release();
}

// If sums are accumulated in scratch, its size limits the rows per pass over the depth. With a
// single depth block `b` stays packed, so a few rows at a time cost nothing extra and keep the sums
// in cache.
std::int64_t Gemm::rows_at_once(const GemmProblem& problem) const {
  const std::int64_t row_bytes = problem.columns * blocking_.bytes_per_element(problem.depth);
  if (row_bytes == 0 || problem.rows <= tall_panel_rows(kernels_)) return problem.rows;
  if (problem.depth <= kernels_.block_depth) return tall_panel_rows(kernels_);
  const std::int64_t turns = divide_up(problem.rows, cache_share(kernels_, kSumsBytes) / row_bytes);
  return divide_up(problem.rows, turns);
}

Gemm::ScratchOffsets Gemm::offsets_for(const GemmProblem& largest) const {
  const std::int64_t size = kernels_.compute_size;
  const std::int64_t b_rows = std::min(packed_depth(kernels_, largest.depth), kBlockDepth) + 1;
  const std::int64_t a =
      round_up(b_rows * round_up(largest.columns, kernels_.tile_columns) * size, kLineBytes);
  const std::int64_t a_rows =
      std::min(round_up(largest.rows, kernels_.tile_rows), tall_panel_rows(kernels_));
  const std::int64_t sums = a + a_rows * kPackedStride * size;
  const std::int64_t row_bytes = largest.columns * blocking_.bytes_per_element(largest.depth);
  return {a, sums, sums + std::min(largest.rows * row_bytes, kSumsBytes)};
}

bool Gemm::reads_in_place(const Matrix& x, std::int64_t rows, std::int64_t columns) const {
  const std::int64_t span =
      (rows - 1) * std::abs(x.strides.row) + (columns - 1) * std::abs(x.strides.column);
  return kernels_.narrow == nullptr && span * kernels_.size < kSmallBytes;
}

void Gemm::pack_b(GemmBlock& block, const Matrix& b) {
  const bool whole_vectors = b.strides.column == 1 && (block.columns & (kernels_.lanes - 1)) == 0;
  if (whole_vectors && reads_in_place(b, block.depth, block.columns)) {
    block.b = b.data;
    block.b_strides = {b.strides.row, kernels_.tile_columns};
    return;
  }
  // One row of padding keeps the panels in different cache sets.
  block.b = scratch_.data();
  block.b_strides = {kernels_.tile_columns,
                     (packed_depth(kernels_, block.depth) + 1) * kernels_.tile_columns};
  const Packed wanted = {b.data, block.depth, block.columns};
  if (std::exchange(packed_, wanted) == wanted) return;
  kernels_.pack_b(scratch_.data(), block.b_strides, b, block.depth, block.columns);
}

// `block.a` is not yet packed. This overwrites `block`.
void Gemm::multiply_row_panels(GemmBlock& block, PrefetchStream& next_b) {
  PrefetchStream next_a;
  if (reads_in_place(block.a, block.rows, block.depth))
    return kernels_.multiply(block, next_a, next_b);

  const Matrix a = block.a;
  const std::int64_t rows = block.rows;
  const bool by_rows = a.strides.column == 1;
  const std::int64_t panels = divide_up(block.columns, kernels_.tile_columns);
  const bool packs = !by_rows || kernels_.narrow != nullptr || panels > kFewPanels;
  const std::int64_t tall_rows = tall_panel_rows(kernels_);
  const std::int64_t panel_rows = by_rows ? kernels_.tile_rows : tall_rows;
  const std::int64_t tiles = panel_rows / kernels_.tile_rows * panels;
  std::byte* packed_a = scratch_.data() + offsets_.a;
  for (std::int64_t row = 0; row < rows; row += block.rows) {
    // A remainder of one or two rows joins the last panel, so that the macrokernel can even out its
    // tiles.
    block.rows = rows - row <= std::min(panel_rows + 2, tall_rows) ? rows - row : panel_rows;
    block.a = from(a, row, 0, kernels_.size);
    if (packs) {
      kernels_.pack_a(packed_a, {kPackedStride, kernels_.tile_columns}, block.a, block.rows,
                      block.depth);
      block.a = {packed_a, {kPackedStride, 1}};
    }
    const std::int64_t next = row + block.rows;
    next_a = prefetch_stream(from(a, next, 0, kernels_.size), std::min(panel_rows, rows - next),
                             block.depth, kernels_.size, tiles);
    kernels_.multiply(block, next_a, next_b);
    block.sums.data += block.rows * block.sums.stride * kernels_.compute_size;
  }
}

// The block of `next->b` that starts at this depth, to be fetched during a block of `now`.
PrefetchStream Gemm::prefetch_stream_of_b(const GemmProblem& now, const GemmProblem* next,
                                          std::int64_t begin) const {
  if (next == nullptr) return {};
  const std::int64_t depth = std::min(next->depth - begin, kernels_.block_depth);
  const bool same = now.depth <= kernels_.block_depth && next->b.data == now.b.data;
  if (same || depth * next->columns * next->size < kFetchedBytes) return {};
  const std::int64_t tiles =
      divide_up(now.rows, kernels_.tile_rows) * divide_up(now.columns, kernels_.tile_columns);
  return prefetch_stream(from(next->b, begin, 0, next->size), depth, next->columns, next->size,
                         tiles);
}

void Gemm::multiply_rows(const GemmProblem& problem, const GemmProblem* next) {
  blocking_.compute(
      problem, scratch_.data() + offsets_.sums, [&](Range depth, OutputMatrix sums, bool add) {
        GemmBlock block = {.a = from(problem.a, 0, depth.begin, problem.size),
                           .sums = sums,
                           .rows = problem.rows,
                           .columns = problem.columns,
                           .depth = depth.size(),
                           .add = add};
        pack_b(block, from(problem.b, depth.begin, 0, problem.size));
        PrefetchStream next_b = depth.end < problem.depth
                                    ? prefetch_stream_of_b(problem, &problem, depth.end)
                                    : prefetch_stream_of_b(problem, next, 0);
        multiply_row_panels(block, next_b);
      });
}

void Gemm::multiply(const GemmProblem& problem, const GemmProblem* next) {
  const std::int64_t height = rows_at_once(problem);
  if (height == problem.rows) return multiply_rows(problem, next);
  for (std::int64_t row = 0; row < problem.rows; row += height) {
    const std::int64_t end = std::min(row + height, problem.rows);
    multiply_rows(problem.subproblem({row, end}, {0, problem.columns}),
                  end < problem.rows ? &problem : next);
  }
}

}  // namespace serrate::detail::cpu
