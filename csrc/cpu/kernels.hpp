// The dispatch table: pointers to the SIMD loops, which are compiled once per instruction set.
//
// Everything else in the engine is compiled once, and reaches wide instructions only through this
// table. The kernels include this header, so it defines no function: the linker keeps one copy of
// an inline function, and that could be the AVX-512 one.
#pragma once

#include <cstddef>
#include <cstdint>

#include "program/op.hpp"
#include "program/reducer.hpp"
#include "serrate/dtype.hpp"

namespace serrate::detail::cpu {

inline constexpr int kOpCount = kOps.size();
inline constexpr int kReducerCount = kReducers.size();
inline constexpr int kDTypeCount = static_cast<int>(DType::float64) + 1;
inline constexpr std::int64_t kLineBytes = 64;  // A cache line, and the widest vector.

// Locality hints for __builtin_prefetch. L2 allows more outstanding misses than L1, and prefetching
// into it evicts no tile.
inline constexpr int kIntoL1 = 3;
inline constexpr int kIntoL2 = 2;

// The most elements in a tile. It decides which segments count as long, and so the order of
// summation: changing it changes results.
inline constexpr std::int64_t kTileElements = 2048;

// A reduction over a long segment uses at least this many independent accumulators.
inline constexpr std::int64_t kMinAccumulators = 64;

// Rows at least this wide fill the vectors by themselves, so they are reduced in row order.
inline constexpr std::int64_t kWideRow = 16;

// A kernel documented to overrun may write this many bytes past the end of its result.
inline constexpr std::int64_t kOverrunBytes = 4 * kLineBytes;

// A uniform value is stored this many times over, so that an unrolled loop can load it as an array.
inline constexpr std::int64_t kUniformElements = 64;

// A kernel's argument: an array, or one value broadcast to every element. Element i is at index i &
// mask.
struct ValueRef {
  static constexpr std::int64_t kArray = -1;
  static constexpr std::int64_t kUniform = 0;  // `data` holds kUniformElements copies.

  const std::byte* data;
  std::int64_t mask;
};

// Consecutive segments. Segment i is the rows from offsets[i] - offsets[0] up to the next one's.
struct SegmentRun {
  const std::int64_t* offsets;
  std::int64_t count;
  std::int64_t max_length = INT64_MAX;  // An upper bound, which may enable a fast path.
};

// In elements.
struct Strides {
  std::int64_t row;
  std::int64_t column;
};

// `to` may be one of the arguments if their elements have one size.
using ApplyKernel = void (*)(std::byte* to, const ValueRef* args, std::int64_t count);
using ConvertKernel = void (*)(std::byte* to, const std::byte* from, std::int64_t count);

// Rows of bools and small integers give int64 sums and int32 extremes, and `accumulate` folds all
// of them into one row.
struct FoldKernels {
  std::uint64_t identity;  // In the low bytes.
  // Reduces each segment to one row.
  void (*segments)(std::byte* to, const std::byte* from, SegmentRun run, std::int64_t width);
  // Folds rows that lie `stride` elements apart, in order, into the accumulators at `totals`.
  void (*accumulate)(std::byte* totals, const std::byte* from, std::int64_t rows,
                     std::int64_t width, std::int64_t stride);
};

// The kernels of a stateful reducer (program/reducer.hpp). They choose the layout of the state,
// which may take 16 bytes per column plus two cache lines.
struct StatefulKernels {
  // Reduces each segment to one row, with `state` as scratch.
  void (*segments)(std::byte* to, const std::byte* from, SegmentRun run, std::int64_t width,
                   std::byte* state);
  // Adds rows that lie `stride` elements apart to the state. `first` is the index of the first one
  // in its chunk, and 0 resets the state.
  void (*advance)(std::byte* state, const std::byte* from, std::int64_t rows, std::int64_t width,
                  std::int64_t stride, std::int64_t first);
  // Merges the states of a segment's chunks, which lie `pitch` bytes apart, and writes the result.
  void (*merge)(std::byte* to, std::byte* states, std::int64_t chunks, std::int64_t chunk_rows,
                std::int64_t width, std::int64_t pitch);
};

// The operands of a weighted sum: rows of floats, with a weight per row and head. A head is the
// whole row, or a whole number of cache lines.
struct WeightedRows {
  const std::byte* rows;
  const std::int64_t* ids;  // Rows to gather, where a negative id gives zeros. Or null.
  const std::byte* weights;
  std::int64_t width;
  std::int64_t stride;  // Of the rows, in elements.
  std::int64_t heads;
  std::int64_t readable;  // How many rows or ids remain, which bounds prefetching.
  // In a gradient, a zero in one of the two factors makes the product zero, even beside NaN.
  bool rows_are_cotangents;
  bool weights_are_cotangents;
};

// Sums of rows times their weights, in row order.
struct WeightedKernels {
  // A row of sums for each segment.
  void (*segments)(std::byte* to, const WeightedRows& given, SegmentRun run);
  // Adds row i to row i modulo `accumulator_rows` of the totals.
  void (*accumulate)(std::byte* totals, const WeightedRows& given, std::int64_t rows,
                     std::int64_t accumulator_rows);
};

// The operands of a combined loop (interpreter/combine.hpp). Its rows have width 1, or else at
// least kMinAccumulators and a multiple of kWideRow.
struct CombinedRows {
  const std::byte* rows;
  const std::byte* operand;  // A row for each segment, or null if the loop takes none.
  std::byte* results;        // May be `rows`, or null.
  std::byte* sums;           // A row for each segment, or null.
  std::int64_t width;
  std::int64_t lead;  // How many bytes ahead of the rows to prefetch.
  bool is_long;       // Whether it is a tile of one long segment, whose accumulators are `sums`.
  bool streams;       // Whether to write the results, which are aligned, past the caches.
};

using CombinedKernel = void (*)(const CombinedRows& given, SegmentRun run);

// One step of a chain (segment/chains.hpp), on the block of float32 that is held in registers.
struct ChainStep {
  // Each of the first seven takes an array, and the code after it one number for each segment.
  enum Code : std::uint8_t {
    kLoad = 0,
    kAdd = 2,
    kSubtract = 4,
    kSubtractFrom = 6,
    kMultiply = 8,
    kScaleCotangent = 10,  // multiply_cotangent, where the block is the cotangent.
    kScaleByCotangent = 12,
    kSquare = 14,
    kStore,
    kSum,         // Writes each segment's sum.
    kAccumulate,  // Adds to a long segment's accumulators.
    kPrefetch,
  };

  int code;
  std::byte* data;     // The operand or the destination, for the first segment.
  std::int64_t pitch;  // The elements from one segment's to the next one's.
};

inline constexpr int kMaxChainSums = 8;

struct ChainKernel {
  std::int64_t block;  // It divides the length of the segments.
  // It may advance the steps' `data`.
  void (*run)(ChainStep* steps, std::int64_t step_count, std::int64_t segments,
              std::int64_t length);
};

// A scan's carry: 8 bytes per column, since float32 accumulates in float64.
struct ScanState {
  std::byte* totals;
  bool started;  // Whether `totals` holds a carry from earlier rows.
};

struct ScanKernels {
  // Scans each segment, and leaves the last one's totals in the state. `decay` may be null.
  void (*segments)(std::byte* to, const std::byte* from, const ValueRef* decay, SegmentRun run,
                   std::int64_t width, bool reverse, ScanState state);
  // Multiplies each column's rows into its float64 in `products`. For floats only.
  void (*multiply)(std::byte* products, ValueRef decay, std::int64_t rows, std::int64_t width);
  // Applies the carry `earlier` to a chunk's own totals. `products`, of the chunk's decays, may be
  // null. Returns false if overflow or underflow would make that differ from a sequential scan.
  bool (*join)(std::byte* totals, const std::byte* earlier, const std::byte* products,
               std::int64_t width);
};

// For elements of one size, whatever their type.
struct CopyKernels {
  void (*fill)(std::byte* to, std::uint64_t element, std::int64_t count);
  void (*strided)(std::byte* to, Strides to_strides, const std::byte* from, Strides from_strides,
                  std::int64_t rows, std::int64_t columns);
  // The two broadcasts exist for 4- and 8-byte elements, and overrun. This one copies row i of
  // `from` to every row of segment i.
  void (*broadcast_rows)(std::byte* to, const std::byte* from, SegmentRun run, std::int64_t width);
  // Copies element i of `from` to every column of row i.
  void (*broadcast_columns)(std::byte* to, const std::byte* from, std::int64_t rows,
                            std::int64_t width);
};

struct MatmulKernels;     // In matmul/kernels.hpp.
struct AttentionKernels;  // In attention/kernels.hpp.
template <class Key>
struct SortKernels;  // In sort/kernels.hpp.
template <class T, class Cost>
struct NearestKernels;  // In nearest/kernels.hpp.

// The dispatch table. An entry is null if no Program can ask for it.
struct Kernels {
  ApplyKernel apply[kOpCount][kDTypeCount];         // By the type of the last argument.
  ApplyKernel by_uniform[kOpCount][kDTypeCount];    // If only that argument is uniform. Or null.
  ConvertKernel convert[kDTypeCount][kDTypeCount];  // From, then to.
  ConvertKernel round_to_odd;                       // float64 to float32, on the way to a half.
  FoldKernels reduce[kReducerCount][kDTypeCount];   // By the type of the rows.
  StatefulKernels stateful[kReducerCount][kDTypeCount];
  WeightedKernels weighted[kDTypeCount];
  ScanKernels scan[kOpCount][kDTypeCount];
  CopyKernels of_size[8 + 1];
  const MatmulKernels* matmul[kDTypeCount];
  const AttentionKernels* attention[kDTypeCount];
  const SortKernels<std::int32_t>* sort32;
  const SortKernels<std::int64_t>* sort64;
  const NearestKernels<float, std::int32_t>* nearest32;
  const NearestKernels<double, std::int64_t>* nearest64;

  // Numbers each segment's rows from `first`, as int64. It overruns.
  void (*positions)(std::byte* to, SegmentRun run, std::int64_t first);
  // Copies int64 indices, and returns whether all are in [0, size).
  bool (*copy_indices)(std::byte* to, const std::byte* from, std::int64_t count, std::int64_t size);
  // memcpy, for sizes that are often small.
  void (*copy)(std::byte* to, const std::byte* from, std::int64_t bytes);
  // A branchless memcpy: faster if small sizes vary from call to call, and slower otherwise.
  void (*copy_uneven)(std::byte* to, const std::byte* from, std::int64_t bytes);
  // memcpy with non-temporal stores. Other threads may not see the bytes until this one calls
  // `fence`.
  void (*stream)(std::byte* to, const std::byte* from, std::int64_t bytes);
  void (*fence)();

  ChainKernel chain;
  // The loop for second(first(row, operand)), or null. Op::positive stands for a missing op.
  CombinedKernel (*combined)(Op first, Op second, DType type);
};

}  // namespace serrate::detail::cpu
