// Conversions between the dtypes in memory and the six types that kernels compute in.
//
// A small dtype is widened to its compute type on the way in and narrowed on the way out; a cast
// goes from one compute type to another. `convert`, at the end, does all three over an array.
#pragma once

#include <limits>

#include "vector.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {

// The storage types that C++ lacks. Unlike a bool, a Bool may hold any byte.
enum class Bool : uint8_t {};
enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};

template <class S>
concept Half = std::same_as<S, Float16> || std::same_as<S, BFloat16>;

// The type that the storage type S is computed in.
template <class S>
using Compute = std::conditional_t<Half<S>, float, std::conditional_t<sizeof(S) < 4, int32_t, S>>;

// The arithmetic type with the bits of the storage type S.
template <class S>
using Raw = typename std::conditional_t<std::is_enum_v<S>, std::underlying_type<S>,
                                        std::type_identity<S>>::type;

// static_cast in every lane.
template <class To, Vector V>
SERRATE_INLINE VecN<To, kLanesOf<V>> convert_lanes(V v) {
  constexpr bool kIntegers = IntegerVector<V> && std::integral<To>;
  if constexpr (kIntegers && (sizeof(To) == 4 * sizeof(v[0]) || 4 * sizeof(To) == sizeof(v[0]))) {
    // GCC vectorizes only conversions that double or halve the width.
    return convert_lanes<To>(convert_lanes<int16_t>(v));
  } else {
    return __builtin_convertvector(v, VecN<To, kLanesOf<V>>);
  }
}

// Truncates and saturates; NaN gives 0.
template <class To, FloatVector V>
SERRATE_INLINE VecN<To, kLanesOf<V>> float_to_integer(V v) {
  using Result = VecN<To, kLanesOf<V>>;
  constexpr To kMin = std::numeric_limits<To>::min();
  constexpr To kMax = std::numeric_limits<To>::max();
  constexpr auto kLowest = static_cast<Lane<V>>(kMin);
  constexpr auto kBeyond = static_cast<Lane<V>>((kMax >> 1) + 1) * 2;
  const Mask<V> too_low = v <= kLowest;
  const Mask<V> too_high = v >= kBeyond;
  const Result inside = convert_lanes<To>(select((v > kLowest) & (v < kBeyond), v, V{}));
  return inside | (convert_lanes<To>(too_low) & kMin) | (convert_lanes<To>(too_high) & kMax);
}

// From one compute type to another, keeping the number of lanes. Integers wrap.
template <class To, Vector V>
SERRATE_INLINE VecN<To, kLanesOf<V>> cast(V v) {
  if constexpr (FloatVector<V> && std::integral<To>) {
    return float_to_integer<To>(v);
  } else {
    if constexpr (kVectorBytes == 32 && std::same_as<V, Vec<int64_t>> && std::floating_point<To>) {
      // AVX2 converts only 32-bit integers as vectors, and lengths and counts mostly fit those.
      if (all((to_bits(v) + (1U << 31)) >> 32 == 0)) {
        return convert_lanes<To>(convert_lanes<int32_t>(v));
      }
    }
    return convert_lanes<To>(v);
  }
}

// double to float, with the last bit set if anything was lost. Rounding that float to a half type
// gives the same as rounding the double directly.
template <FloatVector V>
SERRATE_INLINE VecN<float, kLanesOf<V>> round_to_odd(V v) {
  const auto nearest = convert_lanes<float>(v);
  const V back = convert_lanes<double>(nearest);
  const Mask<V> rounded_outward = ((v > 0.0) & (back > v)) | ((v < 0.0) & (back < v));
  const auto truncated = to_bits(nearest) + convert_lanes<uint32_t>(rounded_outward);
  return bit_cast<VecN<float, kLanesOf<V>>>(truncated | (convert_lanes<uint32_t>(back != v) & 1U));
}

// The bits of as many S as a register of their compute type holds.
template <class S>
using Stored = VecN<Raw<S>, kLanes<Compute<S>>>;

// How much larger the exponent field of a float is than that of an equal float16, in place.
inline constexpr uint32_t kFloat16Rebias = (127 - 15) << 23;

SERRATE_INLINE Vec<float> widen_float16(Stored<Float16> halves) {
#if defined(__AVX512F__)
  return _mm512_cvtph_ps(bit_cast<__m256i>(halves));
#elif defined(__AVX2__)
  return _mm256_cvtph_ps(bit_cast<__m128i>(halves));
#else
  const auto bits = convert_lanes<uint32_t>(halves);
  const auto magnitude = bit_cast<Vec<int32_t>>(bits & 0x7fffU);
  const auto normal = (to_bits(magnitude) << 13) + kFloat16Rebias;
  const auto subnormal = to_bits(convert_lanes<float>(magnitude) * 0x1p-24F);
  const auto finite = select(magnitude < 0x0400, subnormal, normal);
  const auto unsigned_result = select(magnitude < 0x7c00, finite, normal | 0x7f800000U);
  return bit_cast<Vec<float>>(unsigned_result | ((bits & 0x8000U) << 16));
#endif
}

// GCC would widen the two halves apart, and then join them.
SERRATE_INLINE Vec<float> widen_bfloat16(Stored<BFloat16> halves) {
#if defined(__AVX512F__)
  const auto words = _mm512_maskz_cvtepu16_epi32(0xffff, bit_cast<__m256i>(halves));
#elif defined(__AVX2__)
  const auto words = _mm256_cvtepu16_epi32(bit_cast<__m128i>(halves));
#else
  const auto words = convert_lanes<uint32_t>(halves);
#endif
  return bit_cast<Vec<float>>(bit_cast<Vec<uint32_t>>(words) << 16);
}

// Drops the low kCount bits, rounding to nearest even.
template <int kCount>
SERRATE_INLINE Vec<uint32_t> round_off(Vec<uint32_t> bits) {
  constexpr uint32_t kBelowHalf = (1U << (kCount - 1)) - 1;
  return (bits + kBelowHalf + ((bits >> kCount) & 1U)) >> kCount;
}

SERRATE_INLINE Stored<Float16> narrow_float16(Vec<float> v) {
#if defined(__AVX512F__)
  return bit_cast<Stored<Float16>>(_mm512_maskz_cvtps_ph(0xffff, v, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__AVX2__)
  return bit_cast<Stored<Float16>>(_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#else
  const auto magnitude = bit_cast<Vec<float>>(to_bits(v) & 0x7fffffffU);
  const auto normal = round_off<13>(to_bits(magnitude) - kFloat16Rebias);
  // Floats next to 0.5 are as far apart as float16 subnormals, so the addition does the rounding.
  const auto subnormal = to_bits(magnitude + 0.5F) - bit_cast<uint32_t>(0.5F);
  const auto finite = select(magnitude < 0x1p-14F, subnormal, normal);
  const auto nan_or_infinity = select(v != v, splat(0x7e00U), splat(0x7c00U));
  const auto unsigned_result = select(magnitude < 0x1p16F, finite, nan_or_infinity);
  return convert_lanes<uint16_t>(unsigned_result | ((to_bits(v) >> 16) & 0x8000U));
#endif
}

// One instruction, where GCC would take several.
template <IntegerVector V>
SERRATE_INLINE Vec<int32_t> widen_integers(V v) {
  [[maybe_unused]] constexpr bool kSigned = std::is_signed_v<Lane<V>>;
#if defined(__AVX512F__)
  if constexpr (sizeof(Lane<V>) == 1) {
    const auto bytes = bit_cast<__m128i>(v);
    return bit_cast<Vec<int32_t>>(kSigned ? _mm512_maskz_cvtepi8_epi32(0xffff, bytes)
                                          : _mm512_maskz_cvtepu8_epi32(0xffff, bytes));
  } else {
    const auto halves = bit_cast<__m256i>(v);
    return bit_cast<Vec<int32_t>>(kSigned ? _mm512_maskz_cvtepi16_epi32(0xffff, halves)
                                          : _mm512_maskz_cvtepu16_epi32(0xffff, halves));
  }
#elif defined(__AVX2__)
  if constexpr (sizeof(Lane<V>) == 1) {
    const auto bytes = _mm_cvtsi64_si128(bit_cast<int64_t>(v));
    return bit_cast<Vec<int32_t>>(kSigned ? _mm256_cvtepi8_epi32(bytes)
                                          : _mm256_cvtepu8_epi32(bytes));
  } else {
    const auto halves = bit_cast<__m128i>(v);
    return bit_cast<Vec<int32_t>>(kSigned ? _mm256_cvtepi16_epi32(halves)
                                          : _mm256_cvtepu16_epi32(halves));
  }
#else
  return convert_lanes<int32_t>(v);
#endif
}

template <class S>
SERRATE_INLINE Vec<Compute<S>> widen(Stored<S> stored) {
  if constexpr (std::same_as<S, Bool>) {
    return (widen_integers(stored) != 0) & 1;
  } else if constexpr (std::same_as<S, Float16>) {
    return widen_float16(stored);
  } else if constexpr (std::same_as<S, BFloat16>) {
    return widen_bfloat16(stored);
  } else if constexpr (sizeof(S) < 4) {
    return widen_integers(stored);
  } else {
    return convert_lanes<Compute<S>>(stored);
  }
}

// Half types round to nearest even, integers wrap, and any nonzero value is true.
template <class S>
SERRATE_INLINE Stored<S> narrow(Vec<Compute<S>> v) {
  if constexpr (std::same_as<S, Bool>) {
    return convert_lanes<uint8_t>((v != 0) & 1);
  } else if constexpr (std::same_as<S, Float16>) {
    return narrow_float16(v);
  } else if constexpr (std::same_as<S, BFloat16>) {
    const auto quiet_nan = (to_bits(v) >> 16) | 0x0040U;
    return convert_lanes<uint16_t>(select(v != v, quiet_nan, round_off<16>(to_bits(v))));
  } else {
    return convert_lanes<S>(v);
  }
}

// Maps n elements through `convert_vector`, which takes kVectorLanes of them at a time as a vector
// of Raw<From>.
template <int kVectorLanes, class From, class To>
SERRATE_INLINE void map_array(const From* from, To* to, int64_t n, auto convert_vector) {
  VecN<Raw<From>, kVectorLanes> in{};
  for (; n >= kVectorLanes; n -= kVectorLanes, from += kVectorLanes, to += kVectorLanes) {
    __builtin_memcpy(&in, from, sizeof in);
    const VecN<Raw<To>, kVectorLanes> out = convert_vector(in);
    __builtin_memcpy(to, &out, sizeof out);
  }
  if (n > 0) {
    VecN<Raw<From>, kVectorLanes> rest{};
    __builtin_memcpy(&rest, from, n * sizeof(From));
    const VecN<Raw<To>, kVectorLanes> out = convert_vector(rest);
    __builtin_memcpy(to, &out, n * sizeof(To));
  }
}

// Narrows two vectors at a time for as long as it meets no NaN, and returns how many elements. That
// takes half the instructions of `narrow`.
SERRATE_INLINE int64_t narrow_numbers([[maybe_unused]] const float* from,
                                      [[maybe_unused]] BFloat16* to, [[maybe_unused]] int64_t n) {
  int64_t done = 0;
#if defined(__AVX2__) && !defined(__AVX512F__)
  for (; done + 2 * kLanes<float> <= n; done += 2 * kLanes<float>) {
    const Vec<float> a = load(from + done);
    const Vec<float> b = load(from + done + kLanes<float>);
    if (_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_UNORD_Q)) != 0) break;
    const auto mixed = _mm256_packus_epi32(bit_cast<__m256i>(round_off<16>(to_bits(a))),
                                           bit_cast<__m256i>(round_off<16>(to_bits(b))));
    const auto ordered = _mm256_permute4x64_epi64(mixed, _MM_SHUFFLE(3, 1, 2, 0));
    __builtin_memcpy(to + done, &ordered, sizeof ordered);
  }
#endif
  return done;
}

// Narrows to a whole vector of bools or small integers at a time, and returns how many elements.
template <class To>
SERRATE_INLINE int64_t pack_integers([[maybe_unused]] const int32_t* from, [[maybe_unused]] To* to,
                                     [[maybe_unused]] int64_t n) {
  int64_t done = 0;
  [[maybe_unused]] constexpr bool kIsBool = std::same_as<To, Bool>;
#if defined(__AVX512F__)
  for (; sizeof(To) == 1 && done + kLanes<int32_t> <= n; done += kLanes<int32_t>) {
    const auto words = bit_cast<__m512i>(load(from + done));
    const auto bytes = kIsBool ? _mm_maskz_set1_epi8(_mm512_test_epi32_mask(words, words), 1)
                               : _mm512_maskz_cvtepi32_epi8(0xffff, words);
    __builtin_memcpy(to + done, &bytes, sizeof bytes);
  }
#elif defined(__AVX2__)
  // Packing saturates, which keeps a bool true. An integer must wrap, so it is masked first.
  constexpr int32_t kKept = kIsBool ? -1 : (1 << 8 * sizeof(To)) - 1;
  for (; done + kLanes<To> <= n; done += kLanes<To>) {
    const auto part = [&](int i) {
      return bit_cast<__m256i>(load(from + done + i * kLanes<int32_t>) & kKept);
    };
    __m256i packed;
    if constexpr (sizeof(To) == 2) {
      packed = _mm256_packus_epi32(part(0), part(1));
      packed = _mm256_permute4x64_epi64(packed, _MM_SHUFFLE(3, 1, 2, 0));
    } else {
      const auto low = _mm256_packs_epi32(part(0), part(1));
      const auto high = _mm256_packs_epi32(part(2), part(3));
      packed = kIsBool ? _mm256_min_epu8(_mm256_packs_epi16(low, high), _mm256_set1_epi8(1))
                       : _mm256_packus_epi16(low, high);
      packed = _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    }
    __builtin_memcpy(to + done, &packed, sizeof packed);
  }
#endif
  return done;
}

// The lanes of a conversion between two compute types: as many as fit one register on both sides.
template <class A, class B>
inline constexpr int kCommonLanes = kLanes<A> < kLanes<B> ? kLanes<A> : kLanes<B>;

// Converts n elements from a storage type to its compute type, or back, or between compute types.
template <class From, class To>
void convert(const From* from, To* to, int64_t n) {
  if constexpr (sizeof(From) < 4) {
    map_array<kLanes<To>>(from, to, n, [](auto v) { return widen<From>(v); });
  } else if constexpr (sizeof(To) < 4) {
    int64_t done = 0;
    if constexpr (std::same_as<To, BFloat16>) done = narrow_numbers(from, to, n);
    if constexpr (!Half<To>) done = pack_integers(from, to, n);
    map_array<kLanes<From>>(from + done, to + done, n - done, [](auto v) { return narrow<To>(v); });
  } else {
    map_array<kCommonLanes<From, To>>(from, to, n, [](auto v) { return cast<To>(v); });
  }
}

// The first half of a conversion from double to a half type. Rounding to odd keeps `narrow` from
// rounding twice.
inline void convert_to_odd(const double* from, float* to, int64_t n) {
  map_array<kLanes<double>>(from, to, n, [](auto v) { return round_to_odd(v); });
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
