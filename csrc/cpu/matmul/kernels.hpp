// The GEMM and GEMV kernels of one instruction set for one dtype. Like cpu/kernels.hpp, and for the
// same reason, this header defines no function.
//
// Operands lie in memory in the dtype itself. Packed operands and sums are in its compute type,
// which differs only for half types. Strides are in elements. Paired kernels instead pack two
// bfloat16 into each element, and serve only the packed GEMM.
#pragma once

#include "cpu/kernels.hpp"

namespace serrate::detail::cpu {

// BLIS's KC: the packed depth of one block, and so the most steps that an accumulator takes.
inline constexpr std::int64_t kBlockDepth = 256;

// The leading dimension of packed `a`. The padding keeps its rows in different cache sets.
inline constexpr std::int64_t kPackedStride = kBlockDepth + 16;

// Paired kernels pad the depth to a multiple of this, which is one step of AMX.
inline constexpr std::int64_t kPairedDepthUnit = 32;

// The most rows in one call of a GEMV kernel.
inline constexpr std::int64_t kMaxVectorRows = 2048;

// The greatest depth of a tiny GEMM, which is also at most one vector wide.
inline constexpr std::int64_t kTinyDepth = 8;

struct Matrix {
  const std::byte* data;
  Strides strides;
};

// A row-major matrix to be written.
struct OutputMatrix {
  std::byte* data;
  std::int64_t stride;
};

// The strides of a matrix that is stored in panels, each `tile_columns` wide with contiguous rows.
// In a plain row-major matrix, `panel` equals that width.
struct PanelStrides {
  std::int64_t row;
  std::int64_t panel;
};

// The macrokernel's arguments: sums = a b, or sums += a b. Rows of `b` must be readable up to a
// whole number of vectors.
struct GemmBlock {
  Matrix a;
  const std::byte* b;
  PanelStrides b_strides;
  OutputMatrix sums;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  bool add;
};

// Strided runs of bytes that will be read soon. The macrokernel prefetches a few cache lines before
// each tile, and records its progress here. Addresses are integers, since they may pass the end of
// an operand.
struct PrefetchStream {
  std::uintptr_t run = 0;
  std::int64_t runs = 0;
  std::int64_t run_bytes = 0;
  std::int64_t stride_bytes = 0;
  std::int64_t fetched_bytes = 0;  // Of the first run.
  std::int64_t lines_per_tile = 0;
};

// sums = matrix vector, or sums += matrix vector. Only the vector is in the compute type.
using VectorKernel = void (*)(std::byte* sums, const Matrix& matrix, const std::byte* vector,
                              std::int64_t rows, std::int64_t depth, bool add);

// Packs into panels and widens to the compute type. Rows are zero-padded to whole vectors.
using PackKernel = void (*)(std::byte* to, PanelStrides to_strides, const Matrix& from,
                            std::int64_t rows, std::int64_t columns);

struct MatmulKernels {
  std::int64_t size;          // Of an element of the dtype.
  std::int64_t compute_size;  // Of an element of the compute type.
  std::int64_t lanes;
  std::int64_t tile_rows;
  std::int64_t tile_columns;
  std::int64_t block_depth;  // Of a packed GEMM, in elements of the dtype.
  std::int64_t dot_depth;  // The depth that gives each accumulator of `dot_rows` kBlockDepth terms.
  bool paired;

  PackKernel pack_a;
  PackKernel pack_b;
  void (*multiply)(const GemmBlock& block, PrefetchStream& next_a, PrefetchStream& next_b);
  // A whole tiny GEMM, with operands and result in the dtype itself.
  void (*multiply_tiny)(const Matrix& a, const Matrix& b, const OutputMatrix& out,
                        std::int64_t rows, std::int64_t columns, std::int64_t depth);
  VectorKernel dot_rows;     // For a matrix with contiguous rows.
  VectorKernel add_columns;  // For one with contiguous columns.
  void (*add)(std::byte* totals, const std::byte* sums, std::int64_t count);
  ConvertKernel narrow;  // Null unless the dtype is a half type.
  // Unless they are null, a thread calls these before and after its calls of `multiply`.
  void (*acquire)();
  void (*release)();
  const MatmulKernels* paired_gemm;  // Null unless the host can multiply this dtype in pairs.
};

}  // namespace serrate::detail::cpu
