// The ops that take a few instructions: arithmetic, comparisons, logic, rounding and selection.
#pragma once

#include "native.hpp"

namespace serrate::detail::cpu::SERRATE_ISA::simd {

// The same lanes in a type whose overflow is defined: unsigned for integers.
template <Vector V>
SERRATE_INLINE auto wrapping(V x) {
  return bit_cast<std::conditional_t<FloatVector<V>, V, Bits<V>>>(x);
}

template <Vector V>
SERRATE_INLINE V add(V a, V b) {
  return bit_cast<V>(wrapping(a) + wrapping(b));
}

template <Vector V>
SERRATE_INLINE V subtract(V a, V b) {
  return bit_cast<V>(wrapping(a) - wrapping(b));
}

template <Vector V>
SERRATE_INLINE V multiply(V a, V b) {
  return bit_cast<V>(wrapping(a) * wrapping(b));
}

template <FloatVector V>
SERRATE_INLINE V divide(V a, V b) {
  return a / b;
}

template <FloatVector V>
SERRATE_INLINE V multiply_cotangent(V a, V b) {
  return select(a == 0, a, a * b);
}

template <FloatVector V>
SERRATE_INLINE V divide_cotangent(V a, V b) {
  return select(a == 0, a, a / b);
}

template <Vector V>
SERRATE_INLINE V negative(V x) {
  return bit_cast<V>(-wrapping(x));
}

template <Vector V>
SERRATE_INLINE V positive(V x) {
  return x;
}

template <IntegerVector V>
SERRATE_INLINE V abs(V x) {
  return x < 0 ? negative(x) : x;
}

template <Vector V>
SERRATE_INLINE V sign(V x) {
  const V zero_or_nan = select(x == 0, V{}, x);
  return select(x > 0, constant<V>(1), select(x < 0, constant<V>(-1), zero_or_nan));
}

template <Vector V>
SERRATE_INLINE V square(V x) {
  return multiply(x, x);
}

template <FloatVector V>
SERRATE_INLINE V reciprocal(V x) {
  return 1 / x;
}

template <FloatVector V>
SERRATE_INLINE V rsqrt(V x) {
  return 1 / sqrt(x);
}

// Adjacent floats of one sign have adjacent bit patterns.
template <FloatVector V>
SERRATE_INLINE V nextafter(V from, V to) {
  const V start = select(from == 0, copysign(from, to), from);
  const Mask<V> shrinks = (from != 0) & ((from < to) == (from < 0));
  const V stepped = bit_cast<V>(to_bits(start) + (to_bits(shrinks) | 1));
  return select((from < to) | (from > to), stepped, select(from == to, to, from + to));
}

template <FloatVector V>
SERRATE_INLINE V hypot(V a, V b) {
  // Scaling by a power of two keeps the larger square in range.
  constexpr auto kLarge = power_of_two<V>(kExponentBias<V> * 2 / 5);
  const V up = splat(power_of_two<V>(kExponentBias<V> * 3 / 4));
  const V down = 1 / up;
  const V one = constant<V>(1);
  const V larger = at_least(abs(a), abs(b));
  const Mask<V> large = larger > kLarge;
  const Mask<V> small = larger < 1 / kLarge;
  const V factor = select(large, down, select(small, up, one));
  const V x = a * factor;
  const V y = b * factor;
  const V length = sqrt(mul_add(x, x, y * y)) * select(large, up, select(small, down, one));
  return select((abs(a) == kInfinity<V>) | (abs(b) == kInfinity<V>), splat(kInfinity<V>), length);
}

template <FloatVector V>
SERRATE_INLINE V maximum(V a, V b) {
  return select(b != b, b, at_least(a, b));
}

template <IntegerVector V>
SERRATE_INLINE V maximum(V a, V b) {
  return a > b ? a : b;
}

template <FloatVector V>
SERRATE_INLINE V minimum(V a, V b) {
  return select(b != b, b, at_most(a, b));
}

template <IntegerVector V>
SERRATE_INLINE V minimum(V a, V b) {
  return a < b ? a : b;
}

template <Vector V>
SERRATE_INLINE V clip(V x, V low, V high) {
  return minimum(maximum(x, low), high);
}

template <Vector V>
SERRATE_INLINE V relu(V x) {
  return select(x <= 0, V{}, x);
}

template <Vector V>
SERRATE_INLINE V where(Mask<V> condition, V a, V b) {
  return select(condition, a, b);
}

template <Vector V>
SERRATE_INLINE Mask<V> equal(V a, V b) {
  return a == b;
}

template <Vector V>
SERRATE_INLINE Mask<V> not_equal(V a, V b) {
  return a != b;
}

template <Vector V>
SERRATE_INLINE Mask<V> less(V a, V b) {
  return a < b;
}

template <Vector V>
SERRATE_INLINE Mask<V> less_equal(V a, V b) {
  return a <= b;
}

template <Vector V>
SERRATE_INLINE Mask<V> greater(V a, V b) {
  return a > b;
}

template <Vector V>
SERRATE_INLINE Mask<V> greater_equal(V a, V b) {
  return a >= b;
}

template <FloatVector V>
SERRATE_INLINE Mask<V> isnan(V x) {
  return x != x;
}

template <FloatVector V>
SERRATE_INLINE Mask<V> isinf(V x) {
  return abs(x) == kInfinity<V>;
}

template <FloatVector V>
SERRATE_INLINE Mask<V> isfinite(V x) {
  return abs(x) < kInfinity<V>;
}

template <FloatVector V>
SERRATE_INLINE Mask<V> signbit(V x) {
  return bit_cast<Mask<V>>(x) < 0;
}

template <IntegerVector V>
SERRATE_INLINE V logical_and(V a, V b) {
  return a & b;
}

template <IntegerVector V>
SERRATE_INLINE V logical_or(V a, V b) {
  return a | b;
}

template <IntegerVector V>
SERRATE_INLINE V logical_xor(V a, V b) {
  return a ^ b;
}

template <IntegerVector V>
SERRATE_INLINE V logical_not(V x) {
  return x ^ 1;
}

template <IntegerVector V>
SERRATE_INLINE V bitwise_and(V a, V b) {
  return a & b;
}

template <IntegerVector V>
SERRATE_INLINE V bitwise_or(V a, V b) {
  return a | b;
}

template <IntegerVector V>
SERRATE_INLINE V bitwise_xor(V a, V b) {
  return a ^ b;
}

template <IntegerVector V>
SERRATE_INLINE V bitwise_invert(V x) {
  return ~x;
}

template <IntegerVector V>
SERRATE_INLINE V bitwise_left_shift(V x, V count) {
  const Bits<V> shifted = to_bits(x) << (to_bits(count) % kLaneBits<V>);
  return select(to_bits(count) < kLaneBits<V>, bit_cast<V>(shifted), V{});
}

template <IntegerVector V>
SERRATE_INLINE V bitwise_right_shift(V x, V count) {
  const V shifted = x >> (count & (kLaneBits<V> - 1));
  return select(to_bits(count) < kLaneBits<V>, shifted, bit_cast<V>(x < 0));
}

template <FloatVector V>
SERRATE_INLINE V floor(V x) {
  return to_integer<Rounding::kDown>(x);
}

template <FloatVector V>
SERRATE_INLINE V ceil(V x) {
  return to_integer<Rounding::kUp>(x);
}

template <FloatVector V>
SERRATE_INLINE V trunc(V x) {
  return to_integer<Rounding::kTowardZero>(x);
}

template <FloatVector V>
SERRATE_INLINE V round(V x) {
  return to_integer<Rounding::kNearest>(x);
}

}  // namespace serrate::detail::cpu::SERRATE_ISA::simd
