// sin, cos, tan and their inverses.
//
// The forward functions split |x| into n pi/2 + r (angle.hpp); n then picks the sine or the cosine
// of r, and a sign. The inverses use symmetries to reach a short interval around zero. On it each
// function is its leading term plus a small polynomial correction, which keeps rounding errors low.
#pragma once

#include "angle.hpp"

namespace serrate::detail::cpu::SERRATE_ISA::simd {

// x + x**3 P(x**2), given x2 = x**2.
template <FloatVector V, int kCount>
SERRATE_INLINE V odd_series(V x, V x2, const Lane<V> (&c)[kCount]) {
  return mul_add(x * x2, polynomial(x2, c), x);
}

// An integer n from 0 to kLargeAngle, in the low bits of each lane.
template <FloatVector V>
SERRATE_INLINE Bits<V> low_bits(V n) {
  return to_bits(n + kRounder<V>);
}

template <FloatVector V>
SERRATE_INLINE Mask<V> is_odd(V n) {
  return bit_cast<Mask<V>>(-(low_bits(n) & 1));
}

// sin(n pi/2 + r).
template <FloatVector V>
SERRATE_INLINE V sine_in_quadrant(V n, V r) {
  using C = Coefficients<Lane<V>>;
  const V r2 = r * r;
  const V sine = odd_series(r, r2, C::kSin);
  const V cosine = mul_add(polynomial(r2, C::kCos), r2, constant<V>(1));
  return flip_sign(select(is_odd(n), cosine, sine), low_bits(n) << (kLaneBits<V> - 2));
}

template <FloatVector V>
V sin(V x) {
  const auto [n, r] = split_angle(abs(x));
  return flip_sign(sine_in_quadrant(n, r), x);
}

template <FloatVector V>
V cos(V x) {
  const auto [n, r] = split_angle(abs(x));
  return sine_in_quadrant(n + 1, r);
}

template <FloatVector V>
V tan(V x) {
  const auto [n, r] = split_angle(abs(x));
  const V tangent = odd_series(r, r * r, Coefficients<Lane<V>>::kTan);
  return flip_sign(select(is_odd(n), -1 / tangent, tangent), x);
}

// count pi/2 - angle, for a count of 1 or 2.
template <FloatVector V>
SERRATE_INLINE V quadrants_minus(Lane<V> count, V angle) {
  using C = Coefficients<Lane<V>>;
  return (count * C::kRightAngleParts[0] - angle) + count * C::kRightAngleParts[1];
}

// asin(a) for 0 <= a <= 1/2. Above that it is acos(a), as 2 asin(sqrt((1 - a) / 2)).
template <FloatVector V>
SERRATE_INLINE V asin_or_acos(V a) {
  const Mask<V> large = a > 0.5F;
  const V square = select(large, 0.5F * (1 - a), a * a);
  return odd_series(select(large, 2 * sqrt(square), a), square, Coefficients<Lane<V>>::kAsin);
}

template <FloatVector V>
V asin(V x) {
  const V angle = asin_or_acos(abs(x));
  return copysign(select(abs(x) > 0.5F, quadrants_minus(1, angle), angle), x);
}

template <FloatVector V>
V acos(V x) {
  const V angle = asin_or_acos(abs(x));
  const V near_ends = select(x < 0, quadrants_minus(2, angle), angle);
  return select(abs(x) > 0.5F, near_ends, quadrants_minus(1, copysign(angle, x)));
}

// The angle whose tangent is `ratio`, from 0 to 1, or its complement where `steep`.
template <FloatVector V>
SERRATE_INLINE V first_quadrant_angle(V ratio, Mask<V> steep) {
  const V angle = odd_series(ratio, ratio * ratio, Coefficients<Lane<V>>::kAtan);
  return select(steep, quadrants_minus(1, angle), angle);
}

template <FloatVector V>
V atan(V x) {
  const V a = abs(x);
  return copysign(first_quadrant_angle(select(a > 1, 1 / a, a), a > 1), x);
}

template <FloatVector V>
V atan2(V y, V x) {
  const V rise = abs(y);
  const V run = abs(x);
  const Mask<V> steep = rise > run;
  const V ratio = select(steep, run, rise) / select(steep, rise, run);
  const V diagonal = select(run == 0, V{}, constant<V>(1));  // Instead of 0 / 0 and inf / inf.
  const V angle = first_quadrant_angle(select(rise == run, diagonal, ratio), steep);
  return copysign(select(signbit(x), quadrants_minus(2, angle), angle), y);
}

}  // namespace serrate::detail::cpu::SERRATE_ISA::simd
