// Splits an angle into n pi/2 + r, with an integer n and |r| <= pi/4.
//
// A double can lie within 2**-61 of a multiple of pi/2, so r needs many more bits of pi than a
// double has. Below kLargeAngle, n times each of several short pieces of pi/2 is exact, and they
// are taken off one after another (Cody and Waite). A larger angle is multiplied, alone and in
// integers, by just those bits of 2/pi that matter at its exponent (Payne and Hanek). Floats are
// split as doubles.
#pragma once

#include <utility>

#include "coefficients.hpp"
#include "division.hpp"

namespace serrate::detail::cpu::SERRATE_ISA::simd {

inline constexpr double kLargeAngle = 0x1p20;

// Only the last two bits of n are meaningful.
template <class V>
struct Angle {
  V n;
  V r;
};

// The 64 bits of kTwoOverPiBits that follow the first `skip`.
inline uint64_t two_over_pi_word(int skip) {
  const __uint128_t first = kTwoOverPiBits[skip / 64];
  return static_cast<uint64_t>(((first << 64) | kTwoOverPiBits[skip / 64 + 1]) >> (64 - skip % 64));
}

// For finite x >= kLargeAngle.
[[gnu::noinline]] inline Angle<double> split_large_angle(double x) {
  const Unpacked angle = unpack(x);
  const __uint128_t mantissa = angle.mantissa;
  // Earlier bits of 2/pi add whole turns. What remains has two integer bits and 126 of fraction.
  const int skip = 64 + angle.exponent - 2;
  const __uint128_t quarter_turns = ((mantissa * two_over_pi_word(skip)) << 64) +
                                    mantissa * two_over_pi_word(skip + 64) +
                                    ((mantissa * two_over_pi_word(skip + 128)) >> 64);
  const __uint128_t fraction = quarter_turns << 2;
  const bool round_up = (fraction >> 127) != 0;
  const __uint128_t distance = round_up ? -fraction : fraction;

  const int zeros = __builtin_clzll(static_cast<uint64_t>(distance >> 64));
  const auto radians = static_cast<uint64_t>((((distance << zeros) >> 64) * kHalfPiBits) >> 64);
  const double r = static_cast<double>(radians) * power_of_two<Vec<double>>(-63 - zeros);
  const auto n = static_cast<double>(static_cast<int>(quarter_turns >> 126));
  return round_up ? Angle<double>{n + 1, -r} : Angle<double>{n, r};
}

// For x that is not negative, to the precision of T. An infinite x gives NaN.
template <class T>
SERRATE_INLINE Angle<Vec<double>> split_angle_for(Vec<double> x) {
  using V = Vec<double>;
  V n = nearest_multiple(x, 2 / kPi);
  V r = mul_add(n, splat(-kHalfPiParts[0]), x);
  if constexpr (std::same_as<T, float>) {
    r = mul_add(n, splat(-kHalfPiParts[1] - kHalfPiParts[2]), r);
  } else {
    const Wide<V> second = exact_sum(r, n * -kHalfPiParts[1]);
    const Wide<V> third = exact_sum(second.high, n * -kHalfPiParts[2]);
    r = third.high + mul_add(n, splat(-kHalfPiParts[3]), second.low + third.low);
  }
  if (any(x >= kLargeAngle)) [[unlikely]] {
    for (int lane = 0; lane < kLanes<double>; ++lane) {
      if (x[lane] >= kLargeAngle && x[lane] < kInfinity<V>) {
        const Angle<double> large = split_large_angle(x[lane]);
        n[lane] = large.n;
        r[lane] = large.r;
      }
    }
  }
  return {n, r};
}

SERRATE_INLINE Angle<Vec<double>> split_angle(Vec<double> x) { return split_angle_for<double>(x); }

template <int... kLane>
SERRATE_INLINE Angle<Vec<float>> split_halves(Vec<float> x,
                                              std::integer_sequence<int, kLane...> /*half*/) {
  constexpr int kHalf = sizeof...(kLane);
  using Floats = VecN<float, kHalf>;
  const auto join = [](Vec<double> low, Vec<double> high) -> Vec<float> {
    return __builtin_shufflevector(__builtin_convertvector(low, Floats),
                                   __builtin_convertvector(high, Floats), kLane...,
                                   kLane + kHalf...);
  };
  const auto wide = __builtin_convertvector(x, VecN<double, 2 * kHalf>);
  const auto low = split_angle_for<float>(__builtin_shufflevector(wide, wide, kLane...));
  const auto high = split_angle_for<float>(__builtin_shufflevector(wide, wide, kLane + kHalf...));
  return {join(low.n, high.n), join(low.r, high.r)};
}

SERRATE_INLINE Angle<Vec<float>> split_angle(Vec<float> x) {
  return split_halves(x, std::make_integer_sequence<int, kLanes<double>>{});
}

}  // namespace serrate::detail::cpu::SERRATE_ISA::simd
