#include "cuda/matmul/tensor_map.hpp"

#include <algorithm>
#include <array>

#include "cuda/driver.hpp"

namespace serrate::detail::cuda_engine {
namespace {

using gpu::i64;

constexpr int kElementBytes = 2;
// Coordinates are ints, and a box may start up to a tile beyond the edge.
constexpr i64 kMaxSize = (i64{1} << 31) - 1024;
constexpr i64 kMaxStride = (i64{1} << 40) / kElementBytes - 1;

struct Axis {
  i64 size = 1;
  i64 stride = 0;
};

// Innermost first, and that one is contiguous.
TensorMap encode(Memory memory, std::initializer_list<Axis> axes, int box_runs) {
  std::array<std::uint64_t, 4> sizes = {};
  std::array<std::uint64_t, 4> strides = {};
  unsigned rank = 0;
  for (const auto [size, stride] : axes) {
    sizes[rank] = stride != 0 ? size : 1;
    strides[rank++] = stride != 0 ? stride * kElementBytes : 16;
  }
  const std::array<unsigned, 4> box = {kBoxSide, static_cast<unsigned>(box_runs), 1, 1};
  const std::array<unsigned, 4> steps = {1, 1, 1, 1};
  alignas(128) TensorMap map = {};
  check(driver().encode_map(&map, kMapOfUint16, rank, memory.address(), sizes.data(),
                            strides.data() + 1, box.data(), steps.data(), kMapNotInterleaved,
                            kMapSwizzle128, kMapFetches256, kMapFillsZeros),
        "describe a tensor to TMA");
  return map;
}

TensorMap map_operand(const MatmulLaunch& matmul, Memory memory, const gpu::MatrixStrides& strides,
                      i64 lines, bool k_major) {
  const Axis line = {lines, strides.line};
  const Axis depth = {matmul.depth, strides.depth};
  return encode(memory,
                {k_major ? depth : line, k_major ? line : depth,
                 Axis{matmul.batch[1], strides.inner}, Axis{matmul.batch[0], strides.outer}},
                kBoxSide);
}

bool can_map(const gpu::MatrixStrides& strides) {
  return strides.packed != 0 && std::min(strides.line, strides.depth) > 0 &&
         std::min(strides.inner, strides.outer) >= 0 &&
         std::max({strides.line, strides.depth, strides.inner, strides.outer}) <= kMaxStride;
}

}  // namespace

bool can_map(const MatmulLaunch& matmul, const gpu::MatmulShape& shape) {
  return can_map(shape.a) && can_map(shape.b) &&
         std::max({matmul.rows, matmul.columns, matmul.depth, matmul.count()}) <= kMaxSize;
}

HopperArguments hopper_arguments(const MatmulLaunch& matmul, const gpu::Tiling& tiling) {
  const gpu::MatmulLayout layout(matmul);
  const gpu::MatmulShape& shape = tiling.shape;
  const i64 rows = matmul.cut == Cut::rows ? matmul.rows : matmul.count() * matmul.rows;
  const bool maps_out = matmul.out.buffer != nullptr && shape.packed_out != 0 &&
                        shape.is_split_k == 0 && rows <= kMaxSize;
  return {.a = map_operand(matmul, matmul.a.memory, shape.a, matmul.rows, layout.a_k_major),
          .b = map_operand(matmul, matmul.b.memory, shape.b, matmul.columns, layout.b_k_major),
          .out = maps_out ? encode(matmul.out, {{matmul.columns, 1}, {rows, matmul.columns}},
                                   kOutBoxRows)
                          : TensorMap{},
          .tiles = tiling.tiles(),
          .maps_out = maps_out};
}

}  // namespace serrate::detail::cuda_engine
