// The loops around the microkernel, after BLIS.
//
//   for each block of the depth:     pack that block of b into panels, to stay in the second cache
//     for each band of rows:         pack that band of a, to stay in the first
//       for each panel of b:         one tile, in registers
//
// A product is never wider than a block of `b`: division.hpp cuts it into strips first. A band is
// packed just before its only use, so there is no large packed `a` for threads to share and wait
// for. Packing is cheap because its source was fetched during the tiles before, and it is skipped
// for an operand that is small or little used.
#include "cpu/matmul/by_matrix.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "cpu/runtime/host.hpp"

namespace serrate::detail::cpu {
namespace {

// An operand that spans no more than this stays in the first-level cache where it lies.
constexpr std::int64_t kSmallBytes = 32 << 10;

// Rows of `a` that meet no more panels than this are not worth packing.
constexpr std::int64_t kFewPanels = 4;

// Smaller blocks of `b` lie close together, so the hardware fetches them ahead by itself.
constexpr std::int64_t kFetchedBytes = 1024;

// The most scratch for sums that `out` cannot hold.
constexpr std::int64_t kSumsBytes = 1 << 20;

// A band with contiguous columns is this tall, so that it reads whole lines and whole squares.
constexpr std::int64_t kTallBand = 48;

// The lines of a matrix with a contiguous axis, spread over some tiles.
Upcoming upcoming(const Matrix& x, std::int64_t rows, std::int64_t columns, std::int64_t size,
                  std::int64_t tiles) {
  if (x.strides.column != 1) {
    return x.strides.row == 1 ? upcoming(transposed(x), columns, rows, size, tiles) : Upcoming{};
  }
  if (x.strides.row == columns) columns *= std::exchange(rows, 1);
  const std::int64_t lines = rows * (columns * size / kLineBytes + 1);
  return {.run = reinterpret_cast<std::uintptr_t>(x.data),
          .runs = rows,
          .run_bytes = columns * size,
          .step_bytes = x.strides.row * size,
          .lines_per_tile = divide_up(lines, tiles)};
}

}  // namespace

std::int64_t ByMatrix::max_columns(const MatmulKernels& kernels, std::int64_t depth) {
  // The other half of the cache is for what passes through.
  static const std::int64_t block_bytes =
      std::clamp<std::int64_t>(second_level_cache_bytes() / 2, 128 << 10, 512 << 10);
  // A shallow block is counted as deeper, which bounds the sums of a band.
  const std::int64_t counted = std::clamp(depth, kBlockDepth / 4, kBlockDepth);
  const std::int64_t panel_bytes = counted * kernels.tile_columns * kernels.compute_size;
  return block_bytes / panel_bytes * kernels.tile_columns;
}

ByMatrix::ByMatrix(const MatmulKernels& kernels, const Product& largest)
    : kernels_(kernels),
      sums_(kernels, kBlockDepth),
      layout_(layout_for(largest)),
      scratch_(layout_.end) {}

// Sums in scratch limit the rows that go through the depth together. With one block, `b` stays
// packed, so few rows cost nothing and keep their sums in the cache.
std::int64_t ByMatrix::rows_at_once(const Product& product) const {
  const std::int64_t row_bytes = product.columns * sums_.bytes_per_element(product.depth);
  if (row_bytes == 0 || product.rows <= kTallBand) return product.rows;
  if (product.depth <= kBlockDepth) return kTallBand;
  const std::int64_t turns = divide_up(product.rows, kSumsBytes / row_bytes);
  return divide_up(product.rows, turns);
}

ByMatrix::Layout ByMatrix::layout_for(const Product& largest) const {
  const std::int64_t size = kernels_.compute_size;
  const std::int64_t b_rows = std::min(largest.depth, kBlockDepth) + 1;
  const std::int64_t a =
      round_up(b_rows * round_up(largest.columns, kernels_.tile_columns) * size, kLineBytes);
  const std::int64_t sums = a + std::min(largest.rows, kTallBand) * kPackedStride * size;
  const std::int64_t row_bytes = largest.columns * sums_.bytes_per_element(largest.depth);
  return {a, sums, sums + std::min(largest.rows * row_bytes, kSumsBytes)};
}

bool ByMatrix::reads_in_place(const Matrix& x, std::int64_t rows, std::int64_t columns) const {
  const std::int64_t span =
      (rows - 1) * std::abs(x.strides.row) + (columns - 1) * std::abs(x.strides.column);
  return kernels_.narrow == nullptr && span * kernels_.size < kSmallBytes;
}

void ByMatrix::place_b(Block& block, const Matrix& b) {
  const bool whole_vectors = b.strides.column == 1 && (block.columns & (kernels_.lanes - 1)) == 0;
  if (whole_vectors && reads_in_place(b, block.depth, block.columns)) {
    block.b = b.data;
    block.b_strides = {b.strides.row, kernels_.tile_columns};
    return;
  }
  // A spare row keeps the panels out of each other's cache sets.
  block.b = scratch_.data();
  block.b_strides = {kernels_.tile_columns, (block.depth + 1) * kernels_.tile_columns};
  const Packed wanted = {b.data, block.depth, block.columns};
  if (std::exchange(packed_, wanted) == wanted) return;
  kernels_.pack(scratch_.data(), block.b_strides, b, block.depth, block.columns);
}

// `block.a` is as it lies in memory. The block is used up.
void ByMatrix::multiply_bands(Block& block, Upcoming& next_b) {
  Upcoming next_a;
  if (reads_in_place(block.a, block.rows, block.depth))
    return kernels_.multiply(block, next_a, next_b);

  const Matrix a = block.a;
  const std::int64_t rows = block.rows;
  const bool by_rows = a.strides.column == 1;
  const std::int64_t panels = divide_up(block.columns, kernels_.tile_columns);
  const bool packs = !by_rows || kernels_.narrow != nullptr || panels > kFewPanels;
  const std::int64_t band = by_rows ? kernels_.tile_rows : kTallBand;
  const std::int64_t tiles = band / kernels_.tile_rows * panels;
  std::byte* packed_a = scratch_.data() + layout_.a;
  for (std::int64_t row = 0; row < rows; row += block.rows) {
    // The last few rows join the band before them, so that the kernel can even out its tiles.
    block.rows = rows - row <= std::min(band + 2, kTallBand) ? rows - row : band;
    block.a = from(a, row, 0, kernels_.size);
    if (packs) {
      kernels_.pack(packed_a, {kPackedStride, kernels_.tile_columns}, block.a, block.rows,
                    block.depth);
      block.a = {packed_a, {kPackedStride, 1}};
    }
    const std::int64_t next = row + block.rows;
    next_a = upcoming(from(a, next, 0, kernels_.size), std::min(band, rows - next), block.depth,
                      kernels_.size, tiles);
    kernels_.multiply(block, next_a, next_b);
    block.sums.data += block.rows * block.sums.stride * kernels_.compute_size;
  }
}

// The block of `next->b` that starts at this depth, to be fetched during a block of `now`.
Upcoming ByMatrix::upcoming_b(const Product& now, const Product* next, std::int64_t begin) const {
  if (next == nullptr) return {};
  const std::int64_t depth = std::min(next->depth - begin, kBlockDepth);
  const bool same = now.depth <= kBlockDepth && next->b.data == now.b.data;
  if (same || depth * next->columns * next->size < kFetchedBytes) return {};
  const std::int64_t tiles =
      divide_up(now.rows, kernels_.tile_rows) * divide_up(now.columns, kernels_.tile_columns);
  return upcoming(from(next->b, begin, 0, next->size), depth, next->columns, next->size, tiles);
}

void ByMatrix::multiply_rows(const Product& product, const Product* next) {
  sums_.compute(product, scratch_.data() + layout_.sums, [&](Range depth, Target sums, bool add) {
    Block block = {.a = from(product.a, 0, depth.begin, product.size),
                   .sums = sums,
                   .rows = product.rows,
                   .columns = product.columns,
                   .depth = depth.size(),
                   .add = add};
    place_b(block, from(product.b, depth.begin, 0, product.size));
    Upcoming next_b = depth.end < product.depth ? upcoming_b(product, &product, depth.end)
                                                : upcoming_b(product, next, 0);
    multiply_bands(block, next_b);
  });
}

void ByMatrix::multiply(const Product& product, const Product* next) {
  const std::int64_t step = rows_at_once(product);
  if (step == product.rows) return multiply_rows(product, next);
  for (std::int64_t row = 0; row < product.rows; row += step) {
    const std::int64_t end = std::min(row + step, product.rows);
    multiply_rows(product.piece({row, end}, {0, product.columns}),
                  end < product.rows ? &product : next);
  }
}

}  // namespace serrate::detail::cpu
