// log, and the functions made from it: log2, log10, log1p, logaddexp, asinh, acosh and atanh.
//
// x is split into 2**k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2), so that f is exact and k
// is 0 near x = 1. With s = f / (2 + f), log(1 + f) = 2 atanh(s), an odd series that converges
// quickly. Since 2 s = f - s f, the exact f leads the sum and rounding s touches only a correction.
#pragma once

#include "exponential.hpp"

namespace serrate::detail::cpu::SERRATE_ISA::simd {

template <class V>
struct LogArgument {
  V k;
  V f;
};

// Meaningful for positive finite x; `with_log_limits` covers the rest.
template <FloatVector V>
SERRATE_INLINE LogArgument<V> split_log_argument(V x) {
  constexpr auto kSmallestNormal = power_of_two<V>(1 - kExponentBias<V>);
  constexpr auto kFraction = (Lane<Bits<V>>{1} << kFractionBits<V>)-1;
  const Mask<V> subnormal = x < kSmallestNormal;
  const V normal = select(subnormal, x * kAllIntegers<V>, x);
  const V bias = select(subnormal, constant<V>(kExponentBias<V> + kFractionBits<V>),
                        constant<V>(kExponentBias<V>));
  // The offset makes the exponent field step at sqrt(1/2) instead of at 1.
  const Bits<V> start = to_bits(constant<V>(kSqrtHalf));
  const Bits<V> moved = to_bits(normal) + (to_bits(constant<V>(1)) - start);
  const V field = bit_cast<V>((moved >> kFractionBits<V>) | to_bits(splat(kRounder<V>)));
  return {(field - kRounder<V>)-bias, bit_cast<V>((moved & kFraction) + start) - 1};
}

// `value` where x is positive and finite, and the logarithm of x elsewhere.
template <FloatVector V>
SERRATE_INLINE V with_log_limits(V value, V x) {
  const V not_positive = select(x == 0, splat(-kInfinity<V>), splat(kNan<V>));
  return select(x > 0, select(x < kInfinity<V>, value, x), not_positive);
}

// log(1 + f) - f.
template <FloatVector V>
SERRATE_INLINE V log_correction(V f) {
  const V s = f / (2 + f);
  const V s2 = s * s;
  return s * mul_add(polynomial(s2, Coefficients<Lane<V>>::kLog), s2, -f);
}

// log(x) + extra, for an `extra` that is small beside the result.
template <FloatVector V>
SERRATE_INLINE V log_plus(V x, V extra) {
  using C = Coefficients<Lane<V>>;
  const auto [k, f] = split_log_argument(x);
  const V small = log_correction(f) + mul_add(k, splat(C::kLn2Parts[1]), extra);
  return with_log_limits(mul_add(k, splat(C::kLn2Parts[0]), f + small), x);
}

template <FloatVector V>
V log(V x) {
  return log_plus(x, V{});
}

template <FloatVector V>
V log2(V x) {
  const auto [k, f] = split_log_argument(x);
  return with_log_limits(mul_add(f + log_correction(f), constant<V>(kLog2E), k), x);
}

template <FloatVector V>
V log10(V x) {
  using C = Coefficients<Lane<V>>;
  const auto [k, f] = split_log_argument(x);
  const V small = mul_add(f + log_correction(f), constant<V>(kLog10E), k * C::kLog10Of2Parts[1]);
  return with_log_limits(mul_add(k, splat(C::kLog10Of2Parts[0]), small), x);
}

template <FloatVector V>
V log1p(V x) {
  const V sum = 1 + x;
  const V lost = x - (sum - 1);
  return copysign(log_plus(sum, lost / sum), x);
}

template <FloatVector V>
V logaddexp(V a, V b) {
  const V gap = select(a == b, V{}, abs(a - b));  // Equal infinities have no difference.
  return maximum(a, b) + log1p(exp(-gap));
}

// log(1 + argument), which is asinh(x) or acosh(x). Where x * x could overflow, both are log(2 x).
template <FloatVector V>
SERRATE_INLINE V inverse_hyperbolic(V x, V argument) {
  const Mask<V> large = x > 0x1p60F;
  return log1p(select(large, x, argument)) + select(large, constant<V>(kLn2), V{});
}

template <FloatVector V>
V asinh(V x) {
  const V a = abs(x);
  const V a2 = a * a;
  return copysign(inverse_hyperbolic(a, a + a2 / (1 + sqrt(1 + a2))), x);
}

template <FloatVector V>
V acosh(V x) {
  const V t = x - 1;
  return select(t < 0, splat(kNan<V>), inverse_hyperbolic(x, t + sqrt(mul_add(t, t, t + t))));
}

template <FloatVector V>
V atanh(V x) {
  const V a = abs(x);
  return copysign(0.5F * log1p((a + a) / (1 - a)), x);
}

}  // namespace serrate::detail::cpu::SERRATE_ISA::simd
