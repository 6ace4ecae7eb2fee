// Runs the paired bfloat16 kernels over emulated instructions, since few hosts have the real ones.
#include <array>
#include <bit>
#include <cmath>
#include <vector>

#include "check.hpp"
#include "cpu/matmul/gemm.hpp"

namespace serrate::detail::cpu::baseline {
void install(Kernels& kernels);
void install_bf16(Kernels& kernels);
void install_amx(Kernels& kernels);
}  // namespace serrate::detail::cpu::baseline

namespace {

using namespace serrate::detail::cpu;
using std::int64_t;

enum class Layout : std::uint8_t { rows, columns, strided };

// Small integers, with NaN in every gap between them.
class Operand {
 public:
  Operand(int64_t rows, int64_t columns, Layout layout)
      : row_stride_(layout == Layout::columns ? 1 : 2 * columns + 1),
        column_stride_(layout == Layout::columns ? rows + 1 : 1 + int{layout == Layout::strided}),
        bits_(rows * row_stride_ + columns * column_stride_, 0x7fc0) {
    std::uint32_t state = rows;
    for (int64_t i = 0; i < rows * columns; ++i) {
      state = state * 1664525 + 1013904223;
      const float value = static_cast<float>((state >> 16) % 7) - 3;
      bits_[index(i / columns, i % columns)] = std::bit_cast<std::uint32_t>(value) >> 16;
    }
  }

  double at(int64_t row, int64_t column) const {
    return std::bit_cast<float>(std::uint32_t{bits_[index(row, column)]} << 16);
  }
  std::byte* data() { return reinterpret_cast<std::byte*>(bits_.data()); }
  Matrix matrix() { return {data(), {row_stride_, column_stride_}}; }

 private:
  int64_t index(int64_t row, int64_t column) const {
    return row * row_stride_ + column * column_stride_;
  }

  int64_t row_stride_;
  int64_t column_stride_;
  std::vector<std::uint16_t> bits_;
};

bool multiplies(const MatmulKernels& kernels, std::array<int64_t, 3> shape, Layout layout) {
  const auto [rows, depth, columns] = shape;
  Operand a(rows, depth, layout);
  Operand b(depth, columns, layout);
  Operand out(rows, columns, Layout::rows);
  const GemmProblem problem = {
      a.matrix(), b.matrix(), {out.data(), out.matrix().strides.row}, rows, columns, depth, 2};
  Gemm(kernels, problem).multiply(problem, nullptr);
  bool right = true;
  for (int64_t i = 0; i < rows * columns; ++i) {
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) sum += a.at(i / columns, k) * b.at(k, i % columns);
    right &= std::abs(out.at(i / columns, i % columns) - sum) <= std::abs(sum) / 256;
  }
  return right;
}

}  // namespace

int main() {
  constexpr std::array<int64_t, 3> kShapes[] = {{2, 1, 3},    {16, 32, 16},  {17, 33, 49},
                                                {67, 70, 32}, {35, 515, 19}, {2, 32769, 3}};
  for (const auto add_kernels : {baseline::install_bf16, baseline::install_amx}) {
    static Kernels kernels;
    baseline::install(kernels);
    add_kernels(kernels);
    const MatmulKernels& paired =
        *kernels.matmul[static_cast<int>(serrate::DType::bfloat16)]->paired_gemm;
    for (const auto& shape : kShapes) {
      for (const Layout layout : {Layout::rows, Layout::columns, Layout::strided}) {
        check(multiplies(paired, shape, layout), "a paired product is the float64 one, rounded");
      }
    }
  }
  return failures == 0 ? 0 : 1;
}
