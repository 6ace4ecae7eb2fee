// The matmul family: chooses a path by the shape, and shares the products among threads.
#include <cstring>
#include <optional>

#include "cpu/families.hpp"
#include "cpu/isa.hpp"
#include "cpu/matmul/by_matrix.hpp"
#include "cpu/matmul/by_vector.hpp"
#include "cpu/matmul/division.hpp"

namespace serrate::detail::cpu {
namespace {

// Threads write whole cache lines of a result that is a vector.
constexpr std::int64_t kVectorGrain = kLineBytes / 2;

bool has_contiguous_axis(const MatmulOperand& x, std::int64_t across) {
  return x.column_stride == 1 || (x.row_stride == 1 && across > 1);
}

MatmulOperand transposed(MatmulOperand x) {
  std::swap(x.row_stride, x.column_stride);
  return x;
}

// The launch as a matrix times a column, if it is one that ByVector can read.
std::optional<MatmulLaunch> as_matrix_by_vector(const MatmulLaunch& launch) {
  if (launch.columns == 1 && has_contiguous_axis(launch.a, launch.rows)) return launch;
  if (launch.rows != 1 || launch.cut == Cut::rows) return {};
  // A row lies in memory as its transpose does, and that is b' a'.
  MatmulLaunch turned = launch;
  turned.a = transposed(launch.b);
  turned.b = transposed(launch.a);
  std::swap(turned.rows, turned.columns);
  if (has_contiguous_axis(turned.a, turned.rows)) return turned;
  return {};
}

void clear(const Product& product) {
  for (std::int64_t row = 0; row < product.rows; ++row) {
    std::memset(product.out.data + row * product.out.stride * product.size, 0,
                product.columns * product.size);
  }
}

// Each piece waits until the next is known, so that the path can fetch ahead.
template <class Path>
void run_task(Path& path, const Products& products, const Task& task) {
  std::optional<Product> waiting;
  const std::int64_t end = task.end.product + (task.end.row > 0 ? 1 : 0);
  for (std::int64_t index = task.begin.product; index < end; ++index) {
    const Product whole = products[index];
    const Range rows = {index == task.begin.product ? task.begin.row : 0,
                        index == task.end.product ? task.end.row : whole.rows};
    if (rows.size() == 0) continue;
    const Product piece = whole.piece(rows, task.columns);
    if (piece.depth == 0) {
      clear(piece);
      continue;
    }
    if (waiting) path.multiply(*waiting, &piece);
    waiting = piece;
  }
  if (waiting) path.multiply(*waiting, nullptr);
}

template <class Path>
void run_products(const MatmulKernels& loops, const Products& products, const Grain& grain) {
  const Division division(products, grain);
  Tasks tasks(division.count());
  const auto work = [&] {
    std::optional<std::int64_t> task = tasks.take();
    if (!task) return;
    Path path(loops, division.largest());
    for (; task; task = tasks.take()) run_task(path, products, division[*task]);
  };
  division.shared() ? on_every_thread(work) : work();
}

}  // namespace

void run_matmul(const MatmulLaunch& launch) {
  const MatmulKernels& loops = *kernels().matmul[static_cast<int>(launch.dtype)];
  if (const std::optional<MatmulLaunch> by_vector = as_matrix_by_vector(launch)) {
    return run_products<ByVector>(loops, Products(*by_vector), {kVectorGrain, 1, 1});
  }
  const Products products(launch);
  const std::int64_t max_columns = ByMatrix::max_columns(loops, products.largest().depth);
  run_products<ByMatrix>(loops, products, {loops.tile_rows, loops.tile_columns, max_columns});
}

}  // namespace serrate::detail::cpu
