#pragma once

#include <cstdint>

#include "serrate/array.hpp"

namespace serrate {

/// What a float32 matrix product may do to its inputs.
enum class Precision : std::uint8_t {
  full,
  tf32,  ///< Round them to 11 significant bits, where that is faster.
};

/// The matrix product, in the promoted dtype. Vectors and batches follow the Array API standard.
/// With `a` of shape (B, kRagged, K), a `b` of (K) or (K, N) applies to every row, and one of
/// (B, K, N) gives each segment its own matrix.
SERRATE_API Array matmul(const Array& a, const Array& b, Precision precision = Precision::full);

/// The (B, K, N) of each segment's transposed `a` times its `b`. An empty segment gives zeros.
SERRATE_API Tensor segment_outer(const Ragged& a, const Ragged& b,
                                 Precision precision = Precision::full);

/// The sum of a * b along one axis, on which they have the same size. The others broadcast.
SERRATE_API Array vecdot(const Array& a, const Array& b, std::int64_t axis = -1);

/// The sum of products over the last `count` axes of `a` and the first `count` of `b`.
SERRATE_API Tensor tensordot(const Tensor& a, const Tensor& b, std::int64_t count = 2);
/// The same over pairs of axes.
SERRATE_API Tensor tensordot(const Tensor& a, const Tensor& b, const Shape& axes_of_a,
                             const Shape& axes_of_b);

}  // namespace serrate
