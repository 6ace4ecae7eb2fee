// The tools of the approximations: polynomials, and sums and products that keep their rounding
// error.
#pragma once

#include "native.hpp"

namespace serrate::detail::cpu::SERRATE_ISA::simd {

// c[0] + c[1] x + c[2] x**2 + ..., by Horner's rule.
template <FloatVector V, int kCount>
SERRATE_INLINE V polynomial(V x, const Lane<V> (&c)[kCount]) {
  V sum = splat(c[kCount - 1]);
#pragma GCC unroll 32
  for (int i = kCount - 2; i >= 0; --i) sum = mul_add(sum, x, splat(c[i]));
  return sum;
}

// The integer nearest to x * factor, if that is well below kAllIntegers.
template <FloatVector V>
SERRATE_INLINE V nearest_multiple(V x, double factor) {
  return mul_add(x, constant<V>(factor), splat(kRounder<V>)) - kRounder<V>;
}

// A number of twice the precision: the sum of `high` and a much smaller `low`.
template <class V>
struct Wide {
  V high;
  V low;
};

// Exact if |a| >= |b|, or if a + b needs no rounding.
template <FloatVector V>
SERRATE_INLINE Wide<V> exact_sum(V a, V b) {
  const V sum = a + b;
  return {sum, b - (sum - a)};
}

// x rounded to half its precision, so that the product of two such numbers is exact.
template <FloatVector V>
SERRATE_INLINE V upper_half(V x) {
  constexpr auto kUnit = Lane<Bits<V>>{1} << (kFractionBits<V> / 2 + 1);
  return bit_cast<V>((to_bits(x) + kUnit / 2) & ~(kUnit - 1));
}

// Exact unless it comes near overflow or underflow. Without FMA this is Dekker's product.
template <FloatVector V>
SERRATE_INLINE Wide<V> exact_product(V a, V b) {
  const V product = a * b;
  if constexpr (kHasFma) {
    return {product, mul_add(a, b, -product)};
  } else {
    const V a1 = upper_half(a);
    const V b1 = upper_half(b);
    const V a2 = a - a1;
    const V b2 = b - b1;
    return {product, (((a1 * b1 - product) + a1 * b2) + a2 * b1) + a2 * b2};
  }
}

// The product, short of the negligible a.low * b.low.
template <FloatVector V>
SERRATE_INLINE Wide<V> wide_product(Wide<V> a, Wide<V> b) {
  const auto [high, low] = exact_product(a.high, b.high);
  return {high, mul_add(a.high, b.low, mul_add(a.low, b.high, low))};
}

// c - a * b for a product close to c, with no error from rounding the product.
template <FloatVector V>
SERRATE_INLINE V residual(V c, V a, V b) {
  if constexpr (kHasFma) {
    return mul_add(-a, b, c);
  } else {
    const auto [high, low] = exact_product(a, b);
    return (c - high) - low;
  }
}

}  // namespace serrate::detail::cpu::SERRATE_ISA::simd
