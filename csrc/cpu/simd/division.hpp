// floor_divide and remainder: the quotient is rounded down and the remainder has the divisor's
// sign.
//
// For floats both start from the remainder of the magnitudes, which is always representable and is
// computed exactly: by one multiplication while the quotient is a small integer, and otherwise by
// long division, lane by lane. Both ways give the same bits.
#pragma once

#include "basic.hpp"
#include "precise.hpp"

namespace serrate::detail::cpu::SERRATE_ISA::simd {

// A finite double that is not negative, as mantissa * 2**exponent.
struct Unpacked {
  uint64_t mantissa;
  int exponent;
};

inline Unpacked unpack(double x) {
  constexpr uint64_t kLeadingOne = uint64_t{1} << 52;
  const auto bits = bit_cast<uint64_t>(x);
  if (bits < kLeadingOne) return {bits, -1074};
  return {bits % kLeadingOne + kLeadingOne, static_cast<int>(bits >> 52) - 1075};
}

// The remainder of a / b for any a and b that are not negative.
[[gnu::noinline]] inline double long_remainder(double a, double b) {
  using V = Vec<double>;
  if (a == kInfinity<V> || b == 0 || a != a || b != b) return kNan<V>;
  if (a < b) return a;
  const Unpacked dividend = unpack(a);
  const Unpacked divisor = unpack(b);
  constexpr int kSpareBits = 11;
  uint64_t rest = dividend.mantissa % divisor.mantissa;
  for (int left = dividend.exponent - divisor.exponent; left > 0; left -= kSpareBits) {
    rest = (rest << (left < kSpareBits ? left : kSpareBits)) % divisor.mantissa;
  }
  const double unit = b / static_cast<double>(divisor.mantissa);
  return static_cast<double>(rest) * unit;
}

// The remainder with the sign of the dividend.
template <FloatVector V>
V truncated_remainder(V dividend, V divisor) {
  constexpr auto kNearOverflow = power_of_two<V>(kExponentBias<V> - 1);
  const V a = abs(dividend);
  const V b = abs(divisor);
  const V quotient = trunc(a / b);  // One too large if the division rounded up to an integer.
  V rest = residual(a, quotient, b);
  rest = select(rest < 0, rest + b, rest);
  const Mask<V> exact = (quotient < kAllIntegers<V>)&(at_least(a, b) < kNearOverflow);
  if (!all(exact)) {
    for (int lane = 0; lane < kLanesOf<V>; ++lane) {
      if (exact[lane] == 0) rest[lane] = static_cast<Lane<V>>(long_remainder(a[lane], b[lane]));
    }
  }
  return copysign(rest, dividend);
}

// Where truncation rounded the quotient up, given the remainder that it left.
template <Vector V>
SERRATE_INLINE Mask<V> rounded_up(V rest, V divisor) {
  return (rest != 0) & ((rest < 0) ^ (divisor < 0));
}

template <FloatVector V>
V remainder(V a, V b) {
  const V rest = truncated_remainder(a, b);
  return copysign(select(rounded_up(rest, b), rest + b, rest), b);
}

template <FloatVector V>
V floor_divide(V a, V b) {
  const V rest = truncated_remainder(a, b);
  const V truncated = (a - rest) / b;
  const V estimate = select(rounded_up(rest, b), truncated - 1, truncated);
  // The estimate is an integer but for rounding errors. NumPy settles ties downward.
  const V below = floor(estimate);
  const V quotient = select(estimate - below > 0.5F, below + 1, below);
  const V ratio = a / b;
  return select(isfinite(a) & isfinite(b) & (b != 0), copysign(quotient, ratio), ratio);
}

template <class V>
struct Division {
  V quotient;
  V remainder;
};

// SIMD has no integer division. A double's quotient is close enough to truncate.
template <IntegerVector V>
SERRATE_INLINE V truncated_quotient(V a, V b) {
  if constexpr (std::is_same_v<Lane<V>, int32_t>) {
    using Doubles = VecN<double, kLanesOf<V>>;
    return __builtin_convertvector(
        __builtin_convertvector(a, Doubles) / __builtin_convertvector(b, Doubles), V);
  } else {
    return a / b;
  }
}

// Dividing by 0 gives 0 for both, and the lowest integer divided by -1 wraps.
template <IntegerVector V>
Division<V> divide_integers(V a, V b) {
  // The processor traps on those two, so it divides by 1 instead.
  const Mask<V> by_zero = b == 0;
  const Mask<V> by_minus_one = std::is_signed_v<Lane<V>> ? Mask<V>(~b == 0) : Mask<V>{};
  const V divisor = select(by_zero | by_minus_one, constant<V>(1), b);
  const V truncated = truncated_quotient(a, divisor);
  const V rest = a - truncated * divisor;
  const V step_down = bit_cast<V>(rounded_up(rest, b));
  const V quotient = select(by_minus_one, negative(a), truncated + step_down);
  return {select(by_zero, V{}, quotient), rest + (b & step_down)};
}

template <IntegerVector V>
SERRATE_INLINE V floor_divide(V a, V b) {
  return divide_integers(a, b).quotient;
}

template <IntegerVector V>
SERRATE_INLINE V remainder(V a, V b) {
  return divide_integers(a, b).remainder;
}

}  // namespace serrate::detail::cpu::SERRATE_ISA::simd
