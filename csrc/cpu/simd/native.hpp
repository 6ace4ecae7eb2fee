// The layout of floats, and the few operations on them for which instruction sets differ.
// All the math in this folder is written over these and vector.hpp.
#pragma once

#include <limits>

#include "vector.hpp"

#if defined(__AVX512F__)
#define SERRATE_X86(name) _mm512_##name
#elif defined(__AVX2__)
#define SERRATE_X86(name) _mm256_##name
#elif defined(__SSE2__)
#define SERRATE_X86(name) _mm_##name
#endif

namespace serrate::detail::cpu::SERRATE_ISA::simd {

template <class V>
inline constexpr bool kIsFloat32 = std::same_as<Lane<V>, float>;

template <class V>
inline constexpr int kLaneBits = 8 * sizeof(Lane<V>);

template <class V>
inline constexpr int kFractionBits = std::numeric_limits<Lane<V>>::digits - 1;

template <class V>
inline constexpr int kExponentBias = std::numeric_limits<Lane<V>>::max_exponent - 1;

template <class V>
inline constexpr Lane<V> kInfinity = std::numeric_limits<Lane<V>>::infinity();

template <class V>
inline constexpr Lane<V> kNan = std::numeric_limits<Lane<V>>::quiet_NaN();

template <class V>
inline constexpr Lane<Bits<V>> kSignBit = Lane<Bits<V>>{1} << (kLaneBits<V> - 1);

// 2**exponent, for the exponent of a normal number.
template <class V>
constexpr Lane<V> power_of_two(int exponent) {
  const Lane<Bits<V>> biased = exponent + kExponentBias<V>;
  return __builtin_bit_cast(Lane<V>, biased << kFractionBits<V>);
}

// From here on, every float is an integer.
template <class V>
inline constexpr Lane<V> kAllIntegers = power_of_two<V>(kFractionBits<V>);

// Adding this to a small number rounds it, and leaves that integer in the low bits of the sum.
template <class V>
inline constexpr Lane<V> kRounder = kAllIntegers<V> + kAllIntegers<V> / 2;

template <Vector V>
SERRATE_INLINE V constant(auto value) {
  return splat(static_cast<Lane<V>>(value));
}

template <FloatVector V>
SERRATE_INLINE V abs(V x) {
  return bit_cast<V>(to_bits(x) & ~kSignBit<V>);
}

// x, negated where the sign bit of `sign` is set.
template <FloatVector V, Vector Sign>
SERRATE_INLINE V flip_sign(V x, Sign sign) {
  return bit_cast<V>(to_bits(x) ^ (to_bits(sign) & kSignBit<V>));
}

template <FloatVector V>
SERRATE_INLINE V copysign(V magnitude, V sign) {
  return flip_sign(abs(magnitude), sign);
}

// x raised to `limit` if it is below. The result is x if either is NaN.
template <FloatVector V>
SERRATE_INLINE V at_least(V x, V limit) {
#if defined(SERRATE_X86)
  if constexpr (kIsFloat32<V>) {
    return SERRATE_X86(max_ps)(limit, x);
  } else {
    return SERRATE_X86(max_pd)(limit, x);
  }
#else
  return select(limit > x, limit, x);
#endif
}

// x lowered to `limit` if it is above. The result is x if either is NaN.
template <FloatVector V>
SERRATE_INLINE V at_most(V x, V limit) {
#if defined(SERRATE_X86)
  if constexpr (kIsFloat32<V>) {
    return SERRATE_X86(min_ps)(limit, x);
  } else {
    return SERRATE_X86(min_pd)(limit, x);
  }
#else
  return select(limit < x, limit, x);
#endif
}

template <FloatVector V>
SERRATE_INLINE V sqrt(V x) {
#if defined(SERRATE_X86)
  if constexpr (kIsFloat32<V>) {
    return SERRATE_X86(sqrt_ps)(x);
  } else {
    return SERRATE_X86(sqrt_pd)(x);
  }
#else
  for (int lane = 0; lane < kLanesOf<V>; ++lane) {
    x[lane] = static_cast<Lane<V>>(__builtin_sqrt(x[lane]));
  }
  return x;
#endif
}

// The values are the codes that x86 uses.
enum class Rounding : uint8_t { kNearest, kDown, kUp, kTowardZero };

template <Rounding kMode, FloatVector V>
SERRATE_INLINE V to_integer(V x) {
#if defined(__AVX512F__)
  if constexpr (kIsFloat32<V>) {
    return _mm512_maskz_roundscale_ps(0xffff, x, static_cast<int>(kMode));
  } else {
    return _mm512_maskz_roundscale_pd(0xff, x, static_cast<int>(kMode));
  }
#elif defined(__AVX2__)
  if constexpr (kIsFloat32<V>) {
    return _mm256_round_ps(x, static_cast<int>(kMode));
  } else {
    return _mm256_round_pd(x, static_cast<int>(kMode));
  }
#else
  const V shift = copysign(splat(kAllIntegers<V>), x);
  V n = (x + shift) - shift;
  if constexpr (kMode == Rounding::kDown) n = select(n > x, n - 1, n);
  if constexpr (kMode == Rounding::kUp) n = select(n < x, n + 1, n);
  if constexpr (kMode == Rounding::kTowardZero) n = select(abs(n) > abs(x), abs(n) - 1, n);
  return select(abs(x) < kAllIntegers<V>, copysign(n, x), x);
#endif
}

// x * 2**n with one rounding, for x near 1 and an integer n of at most twice the exponent bias.
// Where n is so low that the result must be zero, it is zero whatever x holds, and no
// multiplication underflows on the way: that would cost x86 over a hundred cycles.
template <FloatVector V>
SERRATE_INLINE V scale(V x, V n) {
  const V lowest = constant<V>(-kExponentBias<V> - kFractionBits<V>);
#if defined(__AVX512F__)
  if constexpr (kIsFloat32<V>) {
    return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(n, lowest, _CMP_NLT_UQ), x, n);
  } else {
    return _mm512_maskz_scalef_pd(_mm512_cmp_pd_mask(n, lowest, _CMP_NLT_UQ), x, n);
  }
#else
  // 2**n may be out of range, so it is applied as two factors.
  const Bits<V> keep = ~to_bits(n < lowest);
  const Bits<V> exponents = to_bits(n + (kRounder<V> + 2 * kExponentBias<V>)) & keep;
  const Bits<V> half = exponents >> 1;
  const V first = bit_cast<V>(half << kFractionBits<V>);
  const V second = bit_cast<V>((exponents - half) << kFractionBits<V>);
  return bit_cast<V>(to_bits(x * first * second) & keep);
#endif
}

}  // namespace serrate::detail::cpu::SERRATE_ISA::simd

#undef SERRATE_X86
