// GEMMs whose `b` is a few vectors, such as a batch of 3 by 3 matrices, or points times one such
// matrix.
//
// Setting up blocks and tiles would cost several times the arithmetic. Instead the rows of `b` are
// widened once, and each row of the result is one vector that sums them in order of depth, as a
// tile would. Rows are independent, so the processor overlaps them.
#pragma once

#include "cpu/kernels/gemm_packing.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {

template <class S>
void multiply_tiny(const Matrix& a, const Matrix& b, const OutputMatrix& out, int64_t rows,
                   int64_t columns, int64_t depth) {
  using T = Compute<S>;
  Vec<T> b_rows[kTinyDepth];
  for (int64_t at = 0; at < depth; ++at) {
    const S* first = as<S>(b.data) + at * b.strides.row;
    b_rows[at] = b.strides.column == 1 ? load_widened(first, columns)
                                       : gather_widened(first, b.strides.column, columns);
  }
  const Strides strides = a.strides;
  const int64_t out_stride = out.stride;
  const auto* a_row = as<Raw<S>>(a.data);
  S* out_row = as<S>(out.data);
  for (int64_t row = 0; row < rows; ++row, a_row += strides.row, out_row += out_stride) {
    Vec<T> sums{};
#pragma GCC unroll 8
    for (int at = 0; at < kTinyDepth; ++at) {
      if (at == depth) break;
      const Raw<S> element = load<Raw<S>, 1>(a_row + at * strides.column)[0];
      sums = add_product(sums, widen<S>(splat<Raw<S>, kLanes<T>>(element)), b_rows[at]);
    }
    store_first(out_row, narrow<S>(sums), columns);
  }
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
