// The loops that are compiled once per instruction set, as a table of function pointers.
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

// For __builtin_prefetch. The second can wait for more lines than the first, and holds no tile.
inline constexpr int kIntoFirstLevel = 3;
inline constexpr int kIntoSecondLevel = 2;

// The most elements in a tile. It decides which segments count as long, and so the order of sums.
inline constexpr std::int64_t kTileElements = 2048;

// A long segment has at least this many running totals.
inline constexpr std::int64_t kStripeElements = 64;

// Rows of at least this many elements are combined one after another.
inline constexpr std::int64_t kWideRow = 16;

// The kernels that say so may write this far past the end of their result.
inline constexpr std::int64_t kOverrunBytes = 4 * kLineBytes;

// How many copies of a uniform value there are: enough for a few of the widest vectors.
inline constexpr std::int64_t kUniformElements = 64;

// An array of values, or one value for all. Element i is at index i & mask.
struct Operand {
  static constexpr std::int64_t kArray = -1;
  static constexpr std::int64_t kUniform = 0;  // `data` holds kUniformElements copies.

  const std::byte* data;
  std::int64_t mask;
};

// Consecutive segments. Segment i is the rows from offsets[i] - offsets[0] up to the next one's.
struct Run {
  const std::int64_t* offsets;
  std::int64_t count;
  std::int64_t max_length = INT64_MAX;  // A bound, which lets a kernel take a shorter way.
};

// In elements.
struct Strides {
  std::int64_t row;
  std::int64_t column;
};

// `to` may be one of the arguments if their elements have one size.
using ApplyKernel = void (*)(std::byte* to, const Operand* args, std::int64_t count);
using ConvertKernel = void (*)(std::byte* to, const std::byte* from, std::int64_t count);

struct ReduceKernels {
  std::uint64_t identity;  // In the low bytes.
  // Gives one row per segment.
  void (*segments)(std::byte* to, const std::byte* from, Run run, std::int64_t width);
  // Combines rows that lie `stride` elements apart, each in turn, into the one row at `totals`.
  void (*accumulate)(std::byte* totals, const std::byte* from, std::int64_t rows,
                     std::int64_t width, std::int64_t stride);
};

// Reductions whose state is more than their result: the best value so far and its place in the
// chunk, or a product and its exponent. A state takes at most 16 bytes a column, and two lines
// more.
struct StatefulKernels {
  // Gives a row of results per segment, and uses `state` as it likes.
  void (*segments)(std::byte* to, const std::byte* from, Run run, std::int64_t width,
                   std::byte* state);
  // Takes rows that lie `stride` elements apart. The first has the place `first`; 0 starts afresh.
  void (*advance)(std::byte* state, const std::byte* from, std::int64_t rows, std::int64_t width,
                  std::int64_t stride, std::int64_t first);
  // Gives a segment's row of results from its chunks' states, which lie `pitch` bytes apart.
  void (*merge)(std::byte* to, std::byte* states, std::int64_t chunks, std::int64_t chunk_rows,
                std::int64_t width, std::int64_t pitch);
};

// Rows of floats, each with a weight for every head. A head is a whole number of lines, or the row.
struct WeightedRows {
  const std::byte* rows;
  const std::int64_t* ids;  // Which of the rows come, where a negative one is zeros. Null for all.
  const std::byte* weights;
  std::int64_t width;
  std::int64_t stride;  // Of the rows, in elements.
  std::int64_t heads;
  std::int64_t readable;  // How many ids there are, the run's own among them.
  // In a gradient, a zero in one of the two factors makes the product zero, even beside NaN.
  bool rows_are_cotangents;
  bool weights_are_cotangents;
};

// Sums of rows times their weights, row after row.
struct WeightedKernels {
  // A row of sums for each segment.
  void (*segments)(std::byte* to, const WeightedRows& given, Run run);
  // Adds row i to row i modulo `stripe_rows` of the totals.
  void (*accumulate)(std::byte* totals, const WeightedRows& given, std::int64_t rows,
                     std::int64_t stripe_rows);
};

// Where a scan stands: 8 bytes for each column, since float32 runs in float64.
struct ScanState {
  std::byte* totals;
  bool started;  // Whether the totals are those of rows before the first segment's.
};

struct ScanKernels {
  // Scans each segment, and leaves the last one's totals in the state. `decay` may be null.
  void (*segments)(std::byte* to, const std::byte* from, const Operand* decay, Run run,
                   std::int64_t width, bool reverse, ScanState state);
  // Multiplies each column's rows into its float64 in `products`. For floats only.
  void (*multiply)(std::byte* products, Operand decay, std::int64_t rows, std::int64_t width);
  // Makes the totals of some rows follow `earlier` ones. `products` of their decays may be null.
  // Returns false if that left the range in which it matches taking the rows in turn.
  bool (*join)(std::byte* totals, const std::byte* earlier, const std::byte* products,
               std::int64_t width);
};

// For elements of one size, whatever their type.
struct CopyKernels {
  void (*fill)(std::byte* to, std::uint64_t element, std::int64_t count);
  void (*strided)(std::byte* to, Strides to_strides, const std::byte* from, Strides from_strides,
                  std::int64_t rows, std::int64_t columns);
  // The next two exist for 4 and 8 bytes, and overrun.
  // Copies row i of `from` to every row of segment i.
  void (*spread)(std::byte* to, const std::byte* from, Run run, std::int64_t width);
  // Copies element i of `from` to every column of row i.
  void (*stretch)(std::byte* to, const std::byte* from, std::int64_t rows, std::int64_t width);
};

struct MatmulKernels;  // In matmul/kernels.hpp.

// An entry is null where no Program can ask for it.
struct Kernels {
  ApplyKernel apply[kOpCount][kDTypeCount];          // By the type of the last argument.
  ConvertKernel convert[kDTypeCount][kDTypeCount];   // From, then to.
  ConvertKernel round_to_odd;                        // float64 to float32, on the way to a half.
  ReduceKernels reduce[kReducerCount][kDTypeCount];  // By the type of the rows.
  StatefulKernels stateful[kReducerCount][kDTypeCount];
  WeightedKernels weighted[kDTypeCount];
  ScanKernels scan[kOpCount][kDTypeCount];
  CopyKernels of_size[8 + 1];
  const MatmulKernels* matmul[kDTypeCount];

  // Numbers each segment's rows from `first`, as int64. It overruns.
  void (*positions)(std::byte* to, Run run, std::int64_t first);
  // memcpy, for sizes that are often small.
  void (*copy)(std::byte* to, const std::byte* from, std::int64_t bytes);
  // The same, but faster where short sizes vary from call to call, and slower where they don't.
  void (*copy_uneven)(std::byte* to, const std::byte* from, std::int64_t bytes);
  // memcpy around the cache. Other threads may not see the bytes until this one calls `fence`.
  void (*stream)(std::byte* to, const std::byte* from, std::int64_t bytes);
  void (*fence)();
};

}  // namespace serrate::detail::cpu
