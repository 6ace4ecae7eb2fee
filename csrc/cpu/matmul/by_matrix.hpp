// Multiplies a matrix by a matrix on one thread.
#pragma once

#include "cpu/matmul/sums.hpp"
#include "cpu/runtime/scratch.hpp"

namespace serrate::detail::cpu {

class ByMatrix {
 public:
  // The most columns that a product of this depth may have.
  static std::int64_t max_columns(const MatmulKernels& kernels, std::int64_t depth);

  ByMatrix(const MatmulKernels& kernels, const Product& largest);

  // `next` is what this thread multiplies afterwards, if that is known.
  void multiply(const Product& product, const Product* next);

 private:
  // Where the parts of the scratch start, after the packed `b`, and where it ends.
  struct Layout {
    std::int64_t a;
    std::int64_t sums;
    std::int64_t end;
  };

  std::int64_t rows_at_once(const Product& product) const;
  Layout layout_for(const Product& largest) const;
  bool reads_in_place(const Matrix& x, std::int64_t rows, std::int64_t columns) const;
  void place_b(Block& block, const Matrix& b);
  void multiply_bands(Block& block, Upcoming& next_b);
  Upcoming upcoming_b(const Product& now, const Product* next, std::int64_t begin) const;
  void multiply_rows(const Product& product, const Product* next);

  const MatmulKernels& kernels_;
  Sums sums_;
  Layout layout_;
  Scratch scratch_;

  // What is packed now. A `b` of one block is packed once, however many rows or matrices meet it.
  struct Packed {
    const std::byte* b = nullptr;
    std::int64_t depth = 0;
    std::int64_t columns = 0;

    bool operator==(const Packed&) const = default;
  } packed_;
};

}  // namespace serrate::detail::cpu
