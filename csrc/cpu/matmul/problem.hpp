// A matmul launch as a batch of GEMM problems: one per matrix, or one per segment for a grouped
// GEMM. Throughout, `rows`, `columns` and `depth` are BLAS's M, N and K.
#pragma once

#include <algorithm>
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

// One matrix of an operand's batch.
inline Matrix matrix_at(const MatmulLaunch& launch, const MatmulOperand& x, std::int64_t index,
                        std::int64_t size) {
  const std::int64_t outer = launch.batch[0] == 1 ? 0 : index / launch.batch[1];
  const std::int64_t inner = index - outer * launch.batch[1];
  return {x.memory.address() + (outer * x.batch_strides[0] + inner * x.batch_strides[1]) * size,
          {x.row_stride, x.column_stride}};
}

inline const std::int64_t* offsets_of(const MatmulLaunch& launch) {
  if (launch.cut == Cut::nothing) return nullptr;
  return static_cast<const std::int64_t*>(launch.segments->offsets->data);
}

// The segment that has this row, with Cut::rows.
inline std::int64_t segment_of_row(const MatmulLaunch& launch, std::int64_t row) {
  const std::int64_t* offsets = offsets_of(launch);
  return std::upper_bound(offsets, offsets + launch.count(), row) - offsets - 1;
}

// Where a problem's first element lies in the launch's result.
struct Place {
  std::int64_t matrix = 0;  // Always 0 with Cut::rows.
  std::int64_t row = 0;
  std::int64_t column = 0;
};

// out = a b. With an epilogue `out` is null.
struct GemmProblem {
  Matrix a;
  Matrix b;
  OutputMatrix out;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  std::int64_t size;  // Of an element.
  Place place;

  // The problem that computes one rectangle of `out`.
  GemmProblem subproblem(Range of_rows, Range of_columns) const {
    const std::int64_t skipped = (of_rows.begin * out.stride + of_columns.begin) * size;
    return {from(a, of_rows.begin, 0, size),
            from(b, 0, of_columns.begin, size),
            {out.data == nullptr ? nullptr : out.data + skipped, out.stride},
            of_rows.size(),
            of_columns.size(),
            depth,
            size,
            {place.matrix, place.row + of_rows.begin, place.column + of_columns.begin}};
  }
};

// Takes finished sums, in the compute type, in place of `out`. A thread's blocks of one task come
// in the order of their rows.
class BlockConsumer {
 public:
  virtual void consume(const GemmProblem& block, OutputMatrix sums) = 0;

 protected:
  ~BlockConsumer() = default;
};

class GemmBatch {
 public:
  explicit GemmBatch(const MatmulLaunch& launch)
      : launch_(launch),
        offsets_(offsets_of(launch)),
        out_(launch.epilogue.program != nullptr ? nullptr : launch.out.address()),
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
    GemmProblem problem = {matrix_at(launch_, launch_.a, index, size_),
                           matrix_at(launch_, launch_.b, index, size_),
                           {out_, launch_.columns},
                           launch_.rows,
                           launch_.columns,
                           launch_.depth,
                           size_,
                           {}};
    if (launch_.cut == Cut::rows) {
      return problem.subproblem({offsets_[index], offsets_[index + 1]}, {0, problem.columns});
    }
    problem.place.matrix = index;
    if (out_ != nullptr) problem.out.data += index * problem.rows * problem.columns * size_;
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
  const MatmulLaunch& launch_;
  const std::int64_t* offsets_;
  std::byte* out_;
  std::int64_t size_;
};

}  // namespace serrate::detail::cpu
