// The matmul loops of one instruction set for one dtype. Like cpu/kernels.hpp, and for the same
// reason, this header defines no function.
//
// Operands lie in memory in the dtype itself. Packed operands and sums are in its compute type,
// which differs only for half types. Strides are in elements.
#pragma once

#include "cpu/kernels.hpp"

namespace serrate::detail::cpu {

// The most terms that one running sum takes.
inline constexpr std::int64_t kBlockDepth = 256;

// From row to row of a packed `a`. The extra keeps the rows out of each other's cache sets.
inline constexpr std::int64_t kPackedStride = kBlockDepth + 16;

// The most rows that a matrix-vector kernel is given.
inline constexpr std::int64_t kMaxVectorRows = 2048;

// The greatest depth of a tiny product, which is also at most one vector wide.
inline constexpr std::int64_t kTinyDepth = 8;

struct Matrix {
  const std::byte* data;
  Strides strides;
};

// A matrix whose rows are contiguous, to be written.
struct Target {
  std::byte* data;
  std::int64_t stride;
};

// A matrix may be stored in panels, each as wide as a tile and with contiguous rows. A row-major
// matrix is the case where `panel` is that width.
struct PanelStrides {
  std::int64_t row;
  std::int64_t panel;
};

// sums = a b, or sums += a b. The rows of `b` can be read up to a whole number of vectors.
struct Block {
  Matrix a;
  const std::byte* b;
  PanelStrides b_strides;
  Target sums;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  bool add;
};

// Evenly spaced runs of bytes that will be read soon. A kernel fetches some lines before each tile,
// and counts them off here. Addresses are integers, since they may pass an operand's end.
struct Upcoming {
  std::uintptr_t run = 0;
  std::int64_t runs = 0;
  std::int64_t run_bytes = 0;
  std::int64_t step_bytes = 0;
  std::int64_t fetched_bytes = 0;  // Of the first run.
  std::int64_t lines_per_tile = 0;
};

// sums = matrix vector, or sums += matrix vector. Only the vector is in the compute type.
using VectorKernel = void (*)(std::byte* sums, const Matrix& matrix, const std::byte* vector,
                              std::int64_t rows, std::int64_t depth, bool add);

struct MatmulKernels {
  std::int64_t size;          // Of an element of the dtype.
  std::int64_t compute_size;  // Of an element of the compute type.
  std::int64_t lanes;
  std::int64_t tile_rows;
  std::int64_t tile_columns;
  std::int64_t dot_depth;  // The depth at which a running sum of `dot_rows` has kBlockDepth terms.

  // Copies and widens. It pads each row with zeros to a whole number of vectors.
  void (*pack)(std::byte* to, PanelStrides to_strides, const Matrix& from, std::int64_t rows,
               std::int64_t columns);
  void (*multiply)(const Block& block, Upcoming& next_a, Upcoming& next_b);
  // The whole product, from the dtype to the dtype.
  void (*multiply_tiny)(const Matrix& a, const Matrix& b, const Target& out, std::int64_t rows,
                        std::int64_t columns, std::int64_t depth);
  VectorKernel dot_rows;     // For a matrix with contiguous rows.
  VectorKernel add_columns;  // For one with contiguous columns.
  void (*add)(std::byte* totals, const std::byte* sums, std::int64_t count);
  ConvertKernel narrow;  // Null unless the dtype is a half type.
};

}  // namespace serrate::detail::cpu
