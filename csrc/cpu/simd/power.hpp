// pow, for floats and for integers.
//
// For floats it is exp(y log|x|). An absolute error in that product, which can be several hundred,
// becomes a relative error of the result, so the logarithm and the product are kept in twice the
// precision. The exponents 2 and 0.5 always give x * x and sqrt(x), so a vector that holds only one
// of them can skip the rest without a lane's result depending on its neighbors.
#pragma once

#include "logarithm.hpp"

namespace serrate::detail::cpu::SERRATE_ISA::simd {

// log(x) = k log(2) + 2 s + 2/3 s**3 + ..., as in logarithm.hpp, with these three terms kept wide.
template <FloatVector V>
SERRATE_INLINE Wide<V> wide_log(V x) {
  using C = Coefficients<Lane<V>>;
  const auto [k, f] = split_log_argument(x);
  const Wide<V> divisor = exact_sum(constant<V>(2), f);
  const V inverse = 1 / divisor.high;
  const V rough = f * inverse;
  const V rest = mul_add(-rough, divisor.low, residual(f, rough, divisor.high));
  const Wide<V> s = {rough, rest * inverse};

  const Wide<V> s2 = wide_product(s, s);
  const V higher_terms = s2.high * polynomial(s2.high, C::kWideLog);
  Wide<V> series = exact_sum(splat(C::kTwoThirdsParts[0]), higher_terms);
  series.low += C::kTwoThirdsParts[1];
  const Wide<V> cubic = wide_product(wide_product(s2, s), series);

  const Wide<V> linear = exact_sum(k * C::kLn2Parts[0], 2 * s.high);
  const Wide<V> sum = exact_sum(linear.high, cubic.high);
  const V low =
      mul_add(k, splat(C::kLn2Parts[1]), (2 * s.low + cubic.low) + (linear.low + sum.low));
  const Wide<V> result = exact_sum(sum.high, low);
  return {with_log_limits(result.high, x), result.low};
}

// Nearly all of the error is the last rounding, so powers such as 10**3 come out exact.
template <FloatVector V>
SERRATE_INLINE V wide_exp(Wide<V> x) {
  using C = Coefficients<Lane<V>>;
  const V high = at_most(x.high, constant<V>(kExpLimit<V>));
  const V low = select(high == x.high, x.low, V{});
  const V n = nearest_multiple(high, kLog2E);
  const Wide<V> r = exact_sum(mul_add(n, splat(-C::kLn2Parts[0]), high),
                              mul_add(n, splat(-C::kLn2Parts[1]), low));
  const Wide<V> linear = exact_sum(constant<V>(1), r.high);
  const V errors = mul_add(r.low, linear.high, linear.low);
  return scale(linear.high + mul_add(polynomial(r.high, C::kExpm1), r.high * r.high, errors), n);
}

template <FloatVector V>
V general_pow(V x, V y) {
  const V one = constant<V>(1);
  const V magnitude = wide_exp(wide_product(wide_log(abs(x)), {y, V{}}));
  const Mask<V> integer = trunc(y) == y;
  const Mask<V> odd = integer & (trunc(0.5F * y) != 0.5F * y);
  const V unsigned_result = select((abs(x) == 1) & (y == y), one, magnitude);
  const V result = flip_sign(unsigned_result, select(odd, x, one));
  const Mask<V> complex = (x < 0) & isfinite(x) & ~integer;
  return select((y == 0) | (x == 1), one, select(complex, splat(kNan<V>), result));
}

// Unlike sqrt, the power 0.5 takes -0 to +0 and -inf to +inf.
template <FloatVector V>
SERRATE_INLINE V half_power(V x) {
  return select(isinf(x), splat(kInfinity<V>), sqrt(x) + 0);
}

template <FloatVector V>
SERRATE_INLINE V pow(V x, V y) {
  const Mask<V> squares = y == 2;
  if (all(squares)) return x * x;
  const Mask<V> roots = y == 0.5F;
  if (all(roots)) return half_power(x);
  const V result = select(squares, x * x, general_pow(x, y));
  return any(roots) ? select(roots, half_power(x), result) : result;
}

// By repeated squaring. A negative power is truncated: it is 0 unless the base is 1 or -1.
template <IntegerVector V>
V pow(V base, V exponent) {
  const Mask<V> inverted = exponent < 0;
  V result = select(inverted & (abs(base) != 1), V{}, constant<V>(1));
  for (auto bits = to_bits(select(inverted, exponent & 1, exponent)); any(bits != 0); bits >>= 1) {
    result = select((bits & 1) != 0, multiply(result, base), result);
    base = square(base);
  }
  return result;
}

}  // namespace serrate::detail::cpu::SERRATE_ISA::simd
