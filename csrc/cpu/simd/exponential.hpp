// exp, and the functions made from it: exp2, expm1, sinh, cosh, tanh, sigmoid, silu, erf, gelu.
//
// x is split into n log(2) + r, with an integer n and |r| <= log(2) / 2. A polynomial gives exp(r),
// and `scale` multiplies by 2**n. That last step makes overflow, subnormal results and zero come
// out right with no branch, and NaN passes through every step.
#pragma once

#include "basic.hpp"
#include "coefficients.hpp"
#include "precise.hpp"

namespace serrate::detail::cpu::SERRATE_ISA::simd {

// Beyond this, even exp(x) / 2 overflows.
template <class V>
inline constexpr double kExpLimit = (kExponentBias<V> + 3) * kLn2;

// Below minus this, exp(x) is lost when added to 1.
inline constexpr double kExpNegligible = 40;

template <class V>
struct ExpArgument {
  V n;
  V r;
};

// For very low x, n is very low too and r is meaningless, which `scale` allows.
template <FloatVector V>
SERRATE_INLINE ExpArgument<V> split_exp_argument(V x) {
  using C = Coefficients<Lane<V>>;
  const V n = nearest_multiple(x, kLog2E);
  const V rough = mul_add(n, splat(-C::kLn2Parts[0]), x);
  return {n, mul_add(n, splat(-C::kLn2Parts[1]), rough)};
}

// exp(r) by the shortest polynomial that will do, since softmax spends its time here.
template <FloatVector V>
SERRATE_INLINE V exp_near_zero(V r) {
  return mul_add(polynomial(r, Coefficients<Lane<V>>::kExp), r, constant<V>(1));
}

// exp(r) - 1, to full precision: for the functions that add errors of their own.
template <FloatVector V>
SERRATE_INLINE V expm1_near_zero(V r) {
  return mul_add(polynomial(r, Coefficients<Lane<V>>::kExpm1), r * r, r);
}

template <FloatVector V>
SERRATE_INLINE V exp(V x) {
  // Only AVX-512 scales in one instruction. Where every result is a normal number, adding n to the
  // exponent gives the same bits.
  if (kVectorBytes < 64 && all(abs(x) < constant<V>((kExponentBias<V> - 3) * kLn2))) [[likely]] {
    const auto [n, r] = split_exp_argument(x);
    const V shifted_n = mul_add(x, constant<V>(kLog2E), splat(kRounder<V>));
    return bit_cast<V>(to_bits(exp_near_zero(r)) + (to_bits(shifted_n) << kFractionBits<V>));
  }
  const auto [n, r] = split_exp_argument(at_most(x, constant<V>(kExpLimit<V>)));
  return scale(exp_near_zero(r), n);
}

template <FloatVector V>
SERRATE_INLINE V exp2(V x) {
  const V limited = at_most(x, constant<V>(kExponentBias<V> + 2));
  const V n = (limited + kRounder<V>)-kRounder<V>;
  return scale(1 + expm1_near_zero((limited - n) * constant<V>(kLn2)), n);
}

// (exp(x) - 1) * 2**shift for x >= -kExpNegligible.
template <FloatVector V>
SERRATE_INLINE V scaled_expm1(V x, Lane<V> shift = 0) {
  const auto [n, r] = split_exp_argument(at_most(x, constant<V>(kExpLimit<V>)));
  return scale(expm1_near_zero(r) + (1 - scale(constant<V>(1), -n)), n + shift);
}

template <FloatVector V>
V expm1(V x) {
  return copysign(scaled_expm1(at_least(x, constant<V>(-kExpNegligible))), x);
}

template <FloatVector V>
V sinh(V x) {
  // With h = (exp(|x|) - 1) / 2, this is h + h / (2 h + 1), and nothing cancels.
  const V h = scaled_expm1(abs(x), -1);
  const V finite = at_most(h, splat(kAllIntegers<V>));
  const V magnitude = h + finite / (finite + finite + 1);
  // Halving would round a subnormal x.
  return select(abs(x) < 1 / kAllIntegers<V>, x, copysign(magnitude, x));
}

template <FloatVector V>
V cosh(V x) {
  const auto [n, r] = split_exp_argument(at_most(abs(x), constant<V>(kExpLimit<V>)));
  const V half_exp = scale(1 + expm1_near_zero(r), n - 1);
  return half_exp + 0.25F / half_exp;
}

template <FloatVector V>
V tanh(V x) {
  const V grown = scaled_expm1(at_most(2 * abs(x), constant<V>(kExpNegligible)));
  return copysign(grown / (grown + 2), x);
}

template <FloatVector V>
V sigmoid(V x) {
  const auto [n, r] = split_exp_argument(-abs(x));
  const V decayed = scale(1 + expm1_near_zero(r), n);
  return select(x < 0, decayed, constant<V>(1)) / (1 + decayed);
}

// exp(x) is subnormal before x * exp(x) is, so it is held 2**16 times too large.
template <FloatVector V>
V silu(V x) {
  const auto [n, r] = split_exp_argument(-abs(x));
  const V raised = scale(1 + expm1_near_zero(r), n + 16);
  const V lower = constant<V>(0x1p-16);
  const V finite = at_least(x, constant<V>(-2 * kExpLimit<V>));
  return select(x < 0, finite * raised * lower, x) / mul_add(raised, lower, constant<V>(1));
}

template <FloatVector V>
V sech_squared(V x) {
  const auto [n, r] = split_exp_argument(-2 * abs(x));
  const V decayed = scale(1 + expm1_near_zero(r), n);
  return 4 * decayed / ((1 + decayed) * (1 + decayed));
}

// log(erfc(x)) for 0 <= x <= kErfLimit. It is close to a parabola, so one polynomial covers it all.
template <FloatVector V>
SERRATE_INLINE V log_erfc(V x) {
  return mul_add(polynomial(x, Coefficients<Lane<V>>::kLogErfc), x, -x);
}

template <FloatVector V>
V erf(V x) {
  const V limited = at_most(abs(x), splat(Coefficients<Lane<V>>::kErfLimit));
  return copysign(scaled_expm1(log_erfc(limited)), x);
}

// relu(x) - |x| erfc(|x| / sqrt(2)) / 2. The logarithm of erfc is bounded, so its exp needs no
// check of the range. It is also rounded already, so log(2) needs no second part.
template <FloatVector V>
SERRATE_INLINE V gelu(V x) {
  const V limit = splat(Coefficients<Lane<V>>::kErfLimit);
  const V z = at_most(abs(x) * constant<V>(kSqrtHalf), limit);
  const V y = log_erfc(z);
  const V rounder = splat(kRounder<V> - 1);  // Leaves n - 1 in the low bits, which halves.
  const V shifted_n = mul_add(y, constant<V>(kLog2E), rounder);
  const V r = mul_add(shifted_n - rounder, constant<V>(-kLn2), y);
  const V tail = bit_cast<V>(to_bits(exp_near_zero(r)) + (to_bits(shifted_n) << kFractionBits<V>));
  return copysign(mul_add(-select(z < limit, abs(x), V{}), tail, at_least(x, V{})), x);
}

}  // namespace serrate::detail::cpu::SERRATE_ISA::simd
