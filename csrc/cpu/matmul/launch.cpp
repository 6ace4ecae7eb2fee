// The matmul family: chooses a path by the shape, and shares the products among threads.
#include <cstring>
#include <optional>

#include "cpu/families.hpp"
#include "cpu/matmul/by_matrix.hpp"
#include "cpu/matmul/by_vector.hpp"
#include "cpu/matmul/partition.hpp"
#include "cpu/runtime/isa.hpp"

namespace serrate::detail::cpu {
namespace {

// The rows that keep threads on separate cache lines of even the narrowest result.
constexpr std::int64_t kNarrowGrain = kLineBytes / 2;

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

// The path for a `b` of a few vectors. It needs no scratch.
class Tiny {
 public:
  static bool suits(const MatmulKernels& kernels, const MatmulLaunch& launch) {
    // ByVector would fill its vectors with these rows.
    const bool long_columns =
        launch.columns == 1 && launch.a.row_stride == 1 && launch.rows > kernels.lanes;
    return launch.cut != Cut::depth && launch.depth <= kTinyDepth &&
           launch.columns <= kernels.lanes && !long_columns;
  }

  Tiny(const MatmulKernels& kernels, const Product& /*largest*/) : kernels_(kernels) {}

  void multiply(const Product& x) const {
    kernels_.multiply_tiny(x.a, x.b, x.out, x.rows, x.columns, x.depth);
  }

 private:
  const MatmulKernels& kernels_;
};

void clear(const Product& product) {
  for (std::int64_t row = 0; row < product.rows; ++row) {
    std::memset(product.out.data + row * product.out.stride * product.size, 0,
                product.columns * product.size);
  }
}

// Calls `multiply` with each piece of a task that has any terms to sum.
template <class Multiply>
void for_each_piece(const Products& products, const Task& task, Multiply multiply) {
  const std::int64_t end = task.end.product + (task.end.row > 0 ? 1 : 0);
  for (std::int64_t index = task.begin.product; index < end; ++index) {
    const Product whole = products[index];
    const Range rows = {index == task.begin.product ? task.begin.row : 0,
                        index == task.end.product ? task.end.row : whole.rows};
    if (rows.size() == 0) continue;
    const Product piece = whole.piece(rows, task.columns);
    piece.depth == 0 ? clear(piece) : multiply(piece);
  }
}

template <class Path>
void run_task(Path& path, const Products& products, const Task& task) {
  for_each_piece(products, task, [&](const Product& piece) { path.multiply(piece); });
}

// Each piece waits until the next is known, so that its `b` can be fetched meanwhile.
void run_task(ByMatrix& path, const Products& products, const Task& task) {
  std::optional<Product> waiting;
  for_each_piece(products, task, [&](const Product& piece) {
    if (waiting) path.multiply(*waiting, &piece);
    waiting = piece;
  });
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
  if (Tiny::suits(loops, launch)) {
    return run_products<Tiny>(loops, Products(launch), {kNarrowGrain, loops.lanes, loops.lanes});
  }
  if (const std::optional<MatmulLaunch> by_vector = as_matrix_by_vector(launch)) {
    return run_products<ByVector>(loops, Products(*by_vector), {kNarrowGrain, 1, 1});
  }
  const Products products(launch);
  const std::int64_t max_columns = ByMatrix::max_columns(loops, products.largest().depth);
  run_products<ByMatrix>(loops, products, {loops.tile_rows, loops.tile_columns, max_columns});
}

}  // namespace serrate::detail::cpu
