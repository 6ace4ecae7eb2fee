// The parts of dropout, for an op that draws its own mask, as attention does.
#pragma once

#include <string_view>

#include "ops/internal.hpp"

namespace serrate::detail {

// A well-mixed uint64 key for each element of `like`, which has one for each segment. With a (B,)
// seed, a key depends on no other entry of axis 0. Throws for what is not a seed.
Tensor segment_keys(std::string_view op, const Operand& seed, const Array& like);

// Hashes a uint64 counter, such as a key plus an index, to a uint32 whose high bits are the best.
// Counters that differ in either half give unrelated bits. It is all elementwise ops.
Array random_bits(const Array& counter);

// A chance of dropping, as two scalars, so that another chance needs no other kernel.
struct DropoutRate {
  ValuePtr threshold;  // For `is_kept`.
  ValuePtr scale;      // Of what is kept, in the compute type.
};
// Throws ValueError unless `p` is from 0 to 1.
DropoutRate dropout_rate(std::string_view op, double p, DType dtype);
Array is_kept(const Array& bits, const Array& threshold);

}  // namespace serrate::detail
