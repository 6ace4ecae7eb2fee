// A launch as a list of products: one for each matrix of the batch, or for each segment.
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

// The part of a matrix from one element on. `size` is that of an element.
inline Matrix from(const Matrix& x, std::int64_t row, std::int64_t column, std::int64_t size) {
  return {x.data + (row * x.strides.row + column * x.strides.column) * size, x.strides};
}

inline Matrix transposed(const Matrix& x) { return {x.data, {x.strides.column, x.strides.row}}; }

// out = a b.
struct Product {
  Matrix a;
  Matrix b;
  Target out;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  std::int64_t size;  // Of an element.

  // The product that gives one rectangle of `out`.
  Product piece(Range of_rows, Range of_columns) const {
    return {from(a, of_rows.begin, 0, size),
            from(b, 0, of_columns.begin, size),
            {out.data + (of_rows.begin * out.stride + of_columns.begin) * size, out.stride},
            of_rows.size(),
            of_columns.size(),
            depth,
            size};
  }
};

class Products {
 public:
  explicit Products(const MatmulLaunch& launch)
      : launch_(launch),
        offsets_(launch.cut == Cut::nothing
                     ? nullptr
                     : static_cast<const std::int64_t*>(launch.segments->offsets->data)),
        size_(size_of(launch.dtype)) {}

  std::int64_t count() const { return launch_.count(); }

  // The first product's strides, with sizes that no product exceeds.
  Product largest() const {
    Product product = (*this)[0];
    if (launch_.cut == Cut::rows) product.rows = launch_.segments->max_length;
    if (launch_.cut == Cut::depth) product.depth = launch_.segments->max_length;
    return product;
  }

  // A segment's product may have no rows, or no depth.
  [[gnu::always_inline]] Product operator[](std::int64_t index) const {
    Product product = {matrix(launch_.a, index),
                       matrix(launch_.b, index),
                       {launch_.out.address(), launch_.columns},
                       launch_.rows,
                       launch_.columns,
                       launch_.depth,
                       size_};
    if (launch_.cut == Cut::rows) {
      return product.piece({offsets_[index], offsets_[index + 1]}, {0, product.columns});
    }
    product.out.data += index * product.rows * product.columns * size_;
    if (launch_.cut == Cut::depth) {
      product.a = from(product.a, 0, offsets_[index], size_);
      product.b = from(product.b, offsets_[index], 0, size_);
      product.depth = offsets_[index + 1] - offsets_[index];
    }
    return product;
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
