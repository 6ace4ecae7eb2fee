// A matmul launch as a batch of GEMM problems: one per matrix, or one per segment for a grouped
// GEMM. Throughout, `rows`, `columns` and `depth` are BLAS's M, N and K.
#pragma once

#include <cstdint>

#include "core/segment_table.hpp"
#include "cpu/matmul/kernels.hpp"
#include "cpu/runtime/threads.hpp"
#include "program/launch.hpp"

namespace serrate::detail::cpu {

constexpr std::int64_t round_up(std::int64_t count, std::int64_t unit) {
  return divide_up(count, unit) * unit;
}

// The submatrix that starts at (row, column). `size` is the element size in bytes.
inline Matrix from(const Matrix& x, std::int64_t row, std::int64_t column, std::int64_t size) {
  return {x.data + (row * x.strides.row + column * x.strides.column) * size, x.strides};
}

inline Matrix transposed(const Matrix& x) { return {x.data, {x.strides.column, x.strides.row}}; }

// out = a b.
struct GemmProblem {
  Matrix a;
  Matrix b;
  OutputMatrix out;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  std::int64_t size;  // Of an element.

  // The problem that computes one rectangle of `out`.
  GemmProblem subproblem(Range of_rows, Range of_columns) const {
    return {from(a, of_rows.begin, 0, size),
            from(b, 0, of_columns.begin, size),
            {out.data + (of_rows.begin * out.stride + of_columns.begin) * size, out.stride},
            of_rows.size(),
            of_columns.size(),
            depth,
            size};
  }
};

class GemmBatch {
 public:
  explicit GemmBatch(const MatmulLaunch& launch)
      : launch_(launch),
        offsets_(launch.cut == Cut::nothing
                     ? nullptr
                     : static_cast<const std::int64_t*>(launch.segments->offsets->data)),
        size_(size_of(launch.dtype)) {}

  std::int64_t count() const { return launch_.count(); }

  // The first problem's strides, with an upper bound for each size.
  GemmProblem largest() const {
    GemmProblem problem = (*this)[0];
    if (launch_.cut == Cut::rows) problem.rows = launch_.segments->max_length;
    if (launch_.cut == Cut::depth) problem.depth = launch_.segments->max_length;
    return problem;
  }

  // A segment's problem may have no rows, or no depth.
  [[gnu::always_inline]] GemmProblem operator[](std::int64_t index) const {
    GemmProblem problem = {matrix(launch_.a, index),
                           matrix(launch_.b, index),
                           {launch_.out.address(), launch_.columns},
                           launch_.rows,
                           launch_.columns,
                           launch_.depth,
                           size_};
    if (launch_.cut == Cut::rows) {
      return problem.subproblem({offsets_[index], offsets_[index + 1]}, {0, problem.columns});
    }
    problem.out.data += index * problem.rows * problem.columns * size_;
    if (launch_.cut == Cut::depth) {
      problem.a = from(problem.a, 0, offsets_[index], size_);
      problem.b = from(problem.b, offsets_[index], 0, size_);
      problem.depth = offsets_[index + 1] - offsets_[index];
    }
    return problem;
  }

  // The sum of the lengths of the segments before this one. Only with a cut.
  std::int64_t offset(std::int64_t index) const { return offsets_[index]; }
  Cut cut() const { return launch_.cut; }

 private:
  Matrix matrix(const MatmulOperand& x, std::int64_t index) const {
    const std::int64_t outer = launch_.batch[0] == 1 ? 0 : index / launch_.batch[1];
    const std::int64_t inner = index - outer * launch_.batch[1];
    return {x.memory.address() + (outer * x.batch_strides[0] + inner * x.batch_strides[1]) * size_,
            {x.row_stride, x.column_stride}};
  }

  const MatmulLaunch& launch_;
  const std::int64_t* offsets_;
  std::int64_t size_;
};

}  // namespace serrate::detail::cpu
