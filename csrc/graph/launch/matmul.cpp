// Folds batch axes and normalizes strides, so that engines see few distinct matmul layouts.
#include "graph/launch/matmul.hpp"

#include <algorithm>

#include "core/scalar.hpp"
#include "graph/memory.hpp"
#include "graph/primitives.hpp"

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

// These two count axes from the last, which is 1, as broadcasting aligns them.
std::int64_t size_from_end(const Value& x, int back) {
  return back > x.rank() ? 1 : x.shape[x.rank() - back];
}
std::int64_t stride_from_end(const Value& x, int back) {
  return size_from_end(x, back) == 1 ? 0 : x.strides[x.rank() - back];
}

// Operand 0 is a, 1 is b, and the rest are an epilogue's inputs.
MatmulOperand& operand_at(MatmulLaunch& launch, std::span<MatmulOperand> inputs, std::size_t i) {
  return i == 0 ? launch.a : (i == 1 ? launch.b : inputs[i - 2]);
}

}  // namespace

MatmulLayout::MatmulLayout(const Product& product, std::span<const Value> others) {
  const auto& [a, b, cut, precision] = product;
  launch.dtype = a.dtype;
  launch.tf32 = precision == Precision::tf32 && a.dtype == DType::float32;
  launch.cut = cut;
  launch.a = a.is_ragged() ? matrix_of(flat(a)) : matrix_of(a);
  launch.b = b.is_ragged() ? matrix_of(flat(b)) : matrix_of(b);
  launch.rows = a.is_ragged() ? a.segments->total : size_from_end(a, 2);
  launch.columns = b.shape.back();
  launch.depth = a.shape.back();
  for (const Value& other : others) {
    inputs.push_back({other.memory(), stride_from_end(other, 2), stride_from_end(other, 1)});
  }
  if (cut == Cut::nothing) {
    fold_batch_axes(a, b, others);
    return;
  }
  launch.batch = {1, a.segments->count};
  launch.segments = a.segments.get();
  for (std::size_t i = 0; i < others.size(); ++i) {
    inputs[i].batch_strides[1] = stride_from_end(others[i], 3);
  }
  if (cut == Cut::rows) {
    launch.b.batch_strides[1] = stride_from_end(b, 3);
  } else {
    std::swap(launch.rows, launch.depth);
    std::swap(launch.a.row_stride, launch.a.column_stride);
  }
}

// Drops axes of size 1, merges neighbours where every operand allows it, and moves the innermost
// two to the launch.
void MatmulLayout::fold_batch_axes(const Value& a, const Value& b, std::span<const Value> others) {
  for (int back = std::max(a.rank(), b.rank()); back > 2; --back) {
    BatchAxis axis = {std::max(size_from_end(a, back), size_from_end(b, back)),
                      {stride_from_end(a, back), stride_from_end(b, back)}};
    if (axis.size == 1) continue;
    for (const Value& other : others) axis.strides.push_back(stride_from_end(other, back));
    const auto continues = [&axis](std::int64_t outer, std::int64_t inner) {
      return outer == axis.size * inner;
    };
    if (!axes_.empty() && std::ranges::equal(axes_.back().strides, axis.strides, continues)) {
      axis.size *= axes_.back().size;
      axes_.back() = std::move(axis);
    } else {
      axes_.push_back(std::move(axis));
    }
  }
  stack_rows();
  for (int slot = 1; slot >= 0 && !axes_.empty(); --slot) {
    launch.batch[slot] = axes_.back().size;
    for (std::size_t i = 0; i < axes_.back().strides.size(); ++i) {
      operand_at(launch, inputs, i).batch_strides[slot] = axes_.back().strides[i];
    }
    axes_.erase(axes_.size() - 1);
  }
}

// If every matrix in the innermost batch axis is multiplied by the same `b`, and their rows are
// evenly strided, folds that axis into the rows to make one taller GEMM.
void MatmulLayout::stack_rows() {
  if (axes_.empty() || axes_.back().strides[1] != 0) return;
  const BatchAxis& axis = axes_.back();
  for (std::size_t i = 0; i < axis.strides.size(); ++i) {
    if (i == 1) continue;
    MatmulOperand& operand = operand_at(launch, inputs, i);
    if (launch.rows == 1) operand.row_stride = axis.strides[i];
    if (axis.strides[i] != launch.rows * operand.row_stride) return;
  }
  launch.rows *= axis.size;
  axes_.erase(axes_.size() - 1);
}

void MatmulLayout::run(Engine& engine) const {
  const Program* program = launch.epilogue.program;
  std::int64_t slices = 1;
  for (const BatchAxis& axis : axes_) slices *= axis.size;
  for (std::int64_t slice = 0; slice < slices; ++slice) {
    MatmulLaunch part = launch;
    SmallVector<MatmulOperand, 4> part_inputs = inputs;
    SmallVector<Memory, 4> outputs(launch.epilogue.outputs.begin(), launch.epilogue.outputs.end());
    const std::int64_t done = slice * launch.count() * launch.rows * launch.columns;
    if (program == nullptr) part.out.offset += done * size_of(launch.dtype);
    for (std::size_t i = 0; program != nullptr && i < outputs.size(); ++i) {
      outputs[i].offset += done * size_of(program->stores[i].storage);
    }
    std::int64_t rest = slice;
    for (std::size_t axis = axes_.size(); axis-- > 0; rest /= axes_[axis].size) {
      for (std::size_t i = 0; i < axes_[axis].strides.size(); ++i) {
        const DType dtype = i < 2 || program == nullptr ? launch.dtype : program->inputs[i - 2];
        operand_at(part, part_inputs, i).memory.offset +=
            rest % axes_[axis].size * axes_[axis].strides[i] * size_of(dtype);
      }
    }
    part.epilogue.inputs = part_inputs;
    part.epilogue.outputs = outputs;
    engine.run(part);
  }
}

void launch_product(const Product& product, Value& result) {
  const bool is_empty = element_count(result) == 0;
  if (element_count(product.a) == 0 && !is_empty) {  // The depth is 0.
    result = *apply(kBroadcastLike, {scalar_value("matmul", 0, result.dtype), share(result)});
    return;
  }
  allocate(result);
  if (is_empty) return;
  MatmulLayout layout(product, {});
  layout.launch.out = result.memory();
  if (product.cut == Cut::nothing) layout.launch.segments = result.segments.get();
  layout.run(engine_of(result.device));
}

}  // namespace serrate::detail
