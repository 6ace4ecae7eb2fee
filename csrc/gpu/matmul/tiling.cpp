#include "gpu/matmul/tiling.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/kernel_text.hpp"

namespace serrate::detail::gpu {
namespace {

// Costs in cycles, as on an H100. Only their ratios to a tile's matter.
constexpr double kTileOverhead = 1500;
constexpr double kMergeOverhead = 8000;
constexpr double kMultiprocessorBytesPerCycle = 12;

// Deeper products always use split-K, since one sum in order loses digits in proportion to its
// length.
constexpr i64 kMaxSplitDepth = 1 << 14;
constexpr i64 kMaxPartialBytes = i64{1} << 27;

struct Estimate {
  double cycles = std::numeric_limits<double>::infinity();
  i64 chunk = 0;  // The depth of a split.
};

// The rows and columns of tiles in one job.
std::pair<i64, i64> tile_counts(const MatmulLaunch& matmul, const TileShape& tile) {
  return {matmul.cut == Cut::rows ? 1 : divide_up(matmul.rows, tile.rows),
          divide_up(matmul.columns, tile.columns)};
}

i64 longest_depth(const MatmulLaunch& matmul) {
  return matmul.cut == Cut::depth ? matmul.segments->length_bound() : matmul.depth;
}

// The number of chunks with work in them, if lengths are spread evenly.
double expected_chunks(const SegmentTable& segments, i64 chunk) {
  const auto used = static_cast<double>(std::min(segments.count, segments.total));
  if (segments.length_bound() <= chunk) return used;
  const i64 full = segments.total / chunk;
  return std::max(used, static_cast<double>(full) + used / 2);
}

double cycles_of(const MatmulLaunch& matmul, const TileShape& tile, i64 chunk,
                 int multiprocessors) {
  const i64 longest = std::min(longest_depth(matmul), chunk);
  auto jobs = static_cast<double>(matmul.count() * divide_up(matmul.depth, chunk));
  auto depth = static_cast<double>(longest);
  if (matmul.cut == Cut::rows) jobs = expected_chunks(*matmul.segments, tile.rows);
  if (matmul.cut == Cut::depth) {
    jobs = expected_chunks(*matmul.segments, chunk);
    depth = static_cast<double>(matmul.depth) / jobs;
  }
  const auto [row_tiles, column_tiles] = tile_counts(matmul, tile);
  const double tiles = jobs * static_cast<double>(row_tiles * column_tiles);
  const double step = tile.rows * tile.columns / tile.rate;
  // A block with a multiprocessor to itself runs faster, but not as fast as it has more room.
  const double fewest = std::pow(tile.resident, 0.2);
  const double waves = std::max(std::ceil(tiles / multiprocessors), fewest);
  const double overhead = (tile.overlaps ? 1 : waves) * kTileOverhead / tile.resident;
  double cycles = std::max(waves * (depth + tile.depth) * step + overhead,
                           fewest * static_cast<double>(longest) * step);
  if (longest < longest_depth(matmul)) {
    const double bytes = jobs * static_cast<double>(matmul.rows * matmul.columns) * sizeof(float);
    cycles += kMergeOverhead + bytes / (kMultiprocessorBytesPerCycle * multiprocessors);
  }
  return cycles;
}

Estimate best_split_k(const MatmulLaunch& matmul, const TileShape& tile, int multiprocessors) {
  const i64 depth = longest_depth(matmul);
  Estimate best = {cycles_of(matmul, tile, depth, multiprocessors), depth};
  if (matmul.cut == Cut::rows) return best;
  const i64 split_bytes = matmul.rows * matmul.columns * size_of(compute_type(matmul.dtype));
  const i64 repeats = matmul.cut == Cut::nothing ? matmul.count() : 1;
  for (i64 splits = 2; depth / splits >= i64{4} * tile.depth; splits += divide_up(splits, 4)) {
    const i64 chunk = divide_up(divide_up(depth, splits), tile.depth) * tile.depth;
    if (repeats * (matmul.depth / chunk) > kMaxPartialBytes / split_bytes) break;
    const double cycles = cycles_of(matmul, tile, chunk, multiprocessors);
    if (cycles < best.cycles || best.chunk > kMaxSplitDepth) best = {cycles, chunk};
  }
  return best;
}

// `starts_anywhere` is whether segments cut the direction that packs lie in.
MatrixStrides strides_of(const MatmulOperand& operand, i64 line, i64 depth, bool k_major,
                         bool starts_anywhere, int pack, int element_size) {
  const auto [outer, inner] = operand.batch_strides;
  const bool packed = (k_major ? depth : line) == 1 && !starts_anywhere &&
                      ((k_major ? line : depth) | outer | inner) % pack == 0 &&
                      is_aligned(operand.memory, std::min(16, pack * element_size));
  return {outer, inner, line, depth, packed ? 1 : 0};
}

}  // namespace

Tiling choose_tiling(const MatmulLaunch& matmul, std::span<const TileShape> shapes,
                     int multiprocessors, int pack) {
  Tiling tiling;
  Estimate best;
  for (int i = 0; i < std::ssize(shapes); ++i) {
    if (const Estimate each = best_split_k(matmul, shapes[i], multiprocessors);
        each.cycles < best.cycles) {
      best = each;
      tiling.choice = i;
    }
  }
  const TileShape& tile = shapes[tiling.choice];
  const MatmulLayout layout(matmul);
  const int size = size_of(matmul.dtype);
  const auto [row_tiles, column_tiles] = tile_counts(matmul, tile);
  const Cut cut = matmul.cut;
  const i64 splits = cut == Cut::nothing ? divide_up(matmul.depth, best.chunk) : 1;
  tiling.shape = {
      .rows = matmul.rows,
      .columns = matmul.columns,
      .depth = matmul.depth,
      .a = strides_of(matmul.a, matmul.a.row_stride, matmul.a.column_stride, layout.a_k_major,
                      cut == (layout.a_k_major ? Cut::depth : Cut::rows), pack, size),
      .b = strides_of(matmul.b, matmul.b.column_stride, matmul.b.row_stride, layout.b_k_major,
                      layout.b_k_major && cut == Cut::depth, pack, size),
      .cut = static_cast<i64>(cut),
      .chunk = cut == Cut::rows ? tile.rows : best.chunk,
      .is_split_k = best.chunk < longest_depth(matmul) ? 1 : 0,
      .packed_out =
          matmul.columns % pack == 0 && (matmul.out.buffer == nullptr || is_aligned(matmul.out, 16))
              ? 1
              : 0,
      .inner = divisor(matmul.batch[1]),
      .splits = divisor(splits),
      .row_tiles = divisor(row_tiles),
      .column_tiles = divisor(column_tiles)};
  tiling.jobs = matmul.count() * splits;
  if (cut != Cut::nothing) {
    const SegmentTable& segments = *matmul.segments;
    // Then each segment has exactly one slot.
    if (segments.length_bound() <= tiling.shape.chunk) tiling.shape.chunk = segments.total + 1;
    tiling.jobs = segments.total / tiling.shape.chunk + segments.count;
  }
  return tiling;
}

// Segments along the depth are rows in memory, whose stride may equal a column's only by chance.
MatmulLayout::MatmulLayout(const MatmulLaunch& matmul)
    : dtype(matmul.dtype),
      a_k_major(matmul.cut == Cut::depth
                    ? std::abs(matmul.a.column_stride) < std::abs(matmul.a.row_stride)
                    : std::abs(matmul.a.column_stride) <= std::abs(matmul.a.row_stride)),
      b_k_major(std::abs(matmul.b.row_stride) < std::abs(matmul.b.column_stride)) {
  if (!is_float(dtype)) dtype = size_of(dtype) == 4 ? DType::uint32 : DType::uint64;
}

std::string MatmulLayout::key() const {
  return message(name_of(dtype), a_k_major ? " K-major" : " MN-major",
                 b_k_major ? " K-major" : " MN-major");
}

std::string tiles_text(const MatmulLayout& layout, bool has_epilogue) {
  return message(define("HAS_EPILOGUE", has_epilogue ? 1 : 0),
                 define("A_K_MAJOR", layout.a_k_major ? 1 : 0),
                 define("B_K_MAJOR", layout.b_k_major ? 1 : 0), number_types(layout.dtype),
                 kMatmulArgumentsText, kTilesText);
}

}  // namespace serrate::detail::gpu
