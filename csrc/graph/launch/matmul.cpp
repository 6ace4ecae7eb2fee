// Folds batch axes and normalizes strides, so that engines see few distinct matmul layouts.
#include "graph/launch/matmul.hpp"

#include <algorithm>

#include "core/scalar.hpp"
#include "graph/memory.hpp"
#include "graph/primitives.hpp"
#include "program/engine.hpp"

namespace serrate::detail {
namespace {

// The last two axes. The stride of an axis of size 1 means nothing, so it is made that of a
// row-major matrix: engines choose their kernels by the strides.
MatmulOperand matrix_of(const Value& x) {
  const int last = x.rank() - 1;
  return {.memory = x.memory(),
          .row_stride = x.shape[last - 1] == 1 ? x.shape[last] : x.strides[last - 1],
          .column_stride = x.shape[last] == 1 ? 1 : x.strides[last]};
}

// Allocates `result`. Returns false if no launch is needed: it is empty, or all zeros because the
// depth (k) is 0.
bool prepare(Value& result, std::int64_t depth) {
  const bool is_empty = element_count(result) == 0;
  if (depth == 0 && !is_empty) {
    result = *apply(kBroadcastLike, {scalar_value("matmul", 0, result.dtype), share(result)});
    return false;
  }
  allocate(result);
  return !is_empty;
}

MatmulLaunch launch_for(const Value& result, Precision precision) {
  return {.dtype = result.dtype,
          .out = result.memory(),
          .tf32 = precision == Precision::tf32 && result.dtype == DType::float32};
}

struct BatchAxis {
  std::int64_t size = 1;
  std::int64_t a = 0;  // Strides.
  std::int64_t b = 0;
};

using BatchAxes = SmallVector<BatchAxis, 4>;

// Outermost first, with no axis of size 1, and neighbours merged where both operands allow it.
BatchAxes batch_axes(const Value& a, const Value& b) {
  BatchAxes axes;
  for (int back = std::max(a.rank(), b.rank()); back > 2; --back) {
    const auto size = [back](const Value& x) {
      return back > x.rank() ? 1 : x.shape[x.rank() - back];
    };
    const auto stride = [&](const Value& x) {
      return size(x) == 1 ? 0 : x.strides[x.rank() - back];
    };
    BatchAxis axis = {std::max(size(a), size(b)), stride(a), stride(b)};
    if (axis.size == 1) continue;
    if (!axes.empty() && axes.back().a == axis.size * axis.a &&
        axes.back().b == axis.size * axis.b) {
      axis.size *= axes.back().size;
      axes.back() = axis;
    } else {
      axes.push_back(axis);
    }
  }
  return axes;
}

// If every matrix in the innermost batch axis is multiplied by the same `b`, and their rows are
// evenly strided, folds that axis into the rows to make one taller GEMM.
void stack_rows(BatchAxes& axes, MatmulLaunch& launch) {
  if (axes.empty() || axes.back().b != 0) return;
  if (launch.rows == 1) launch.a.row_stride = axes.back().a;
  if (axes.back().a != launch.rows * launch.a.row_stride) return;
  launch.rows *= axes.back().size;
  axes.erase(axes.size() - 1);
}

// A launch takes two batch axes. Any further ones are a loop.
void run_batches(Engine& engine, MatmulLaunch launch, BatchAxes axes) {
  for (int slot = 1; slot >= 0 && !axes.empty(); --slot) {
    launch.batch[slot] = axes.back().size;
    launch.a.batch_strides[slot] = axes.back().a;
    launch.b.batch_strides[slot] = axes.back().b;
    axes.erase(axes.size() - 1);
  }
  const int size = size_of(launch.dtype);
  std::int64_t slices = 1;
  for (const BatchAxis& axis : axes) slices *= axis.size;
  for (std::int64_t slice = 0; slice < slices; ++slice) {
    MatmulLaunch part = launch;
    part.out.offset += slice * launch.count() * launch.rows * launch.columns * size;
    std::int64_t rest = slice;
    for (std::size_t i = axes.size(); i-- > 0; rest /= axes[i].size) {
      part.a.memory.offset += rest % axes[i].size * axes[i].a * size;
      part.b.memory.offset += rest % axes[i].size * axes[i].b * size;
    }
    engine.run(part);
  }
}

}  // namespace

void launch_matmul(const Value& a, const Value& b, Value& result, Precision precision) {
  if (!prepare(result, a.shape.back())) return;
  MatmulLaunch launch = launch_for(result, precision);
  launch.rows = a.shape[a.rank() - 2];
  launch.columns = b.shape.back();
  launch.depth = a.shape.back();
  launch.a = matrix_of(a);
  launch.b = matrix_of(b);
  BatchAxes axes = batch_axes(a, b);
  stack_rows(axes, launch);
  run_batches(engine_of(result.device), launch, std::move(axes));
}

void launch_segment_matmul(const Value& a, const Value& b, Value& result, Precision precision) {
  if (!prepare(result, a.shape.back())) return;
  MatmulLaunch launch = launch_for(result, precision);
  launch.rows = a.segments->total;
  launch.columns = b.shape.back();
  launch.depth = a.shape.back();
  launch.batch = {1, a.segments->count};
  launch.cut = Cut::rows;
  launch.segments = a.segments.get();
  launch.a = matrix_of(flat(a));
  launch.b = matrix_of(b);
  launch.b.batch_strides[1] = b.strides[0];
  engine_of(result.device).run(launch);
}

void launch_segment_outer(const Value& a, const Value& b, Value& result, Precision precision) {
  if (!prepare(result, a.segments->total)) return;
  MatmulLaunch launch = launch_for(result, precision);
  launch.rows = a.shape.back();
  launch.columns = b.shape.back();
  launch.depth = a.segments->total;
  launch.batch = {1, a.segments->count};
  launch.cut = Cut::depth;
  launch.segments = a.segments.get();
  launch.a = matrix_of(flat(a));
  std::swap(launch.a.row_stride, launch.a.column_stride);
  launch.b = matrix_of(flat(b));
  engine_of(result.device).run(launch);
}

}  // namespace serrate::detail
