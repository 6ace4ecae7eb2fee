// Counter-based random numbers: each depends only on the seed and on its element's row-major index.
//
// A seed is an integer or a 0-D integer Tensor. For a Ragged it may also have shape (B,). The index
// then counts from each segment's start, so that a segment's numbers do not depend on its batch.
#pragma once

#include <optional>

#include "serrate/array.hpp"

namespace serrate {

/// Uniform numbers in [0, 1), with the same bits on every device.
SERRATE_API Tensor rand(const Shape& shape, const Operand& seed, DType dtype = DType::float32,
                        Device device = {});
/// Standard normal numbers, the same on every device up to rounding.
SERRATE_API Tensor randn(const Shape& shape, const Operand& seed, DType dtype = DType::float32,
                         Device device = {});
/// These have the shape, segments and device of `like`, and by default its dtype.
SERRATE_API Array rand_like(const Array& like, const Operand& seed,
                            std::optional<DType> dtype = {});
SERRATE_API Array randn_like(const Array& like, const Operand& seed,
                             std::optional<DType> dtype = {});

/// Zeroes each element with chance `p`, and divides the others by 1 - p.
SERRATE_API Array dropout(const Array& x, double p, const Operand& seed);

}  // namespace serrate
