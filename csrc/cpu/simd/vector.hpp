// The vector type that every CPU kernel is written over.
//
// The kernels are compiled once per instruction set, each time into the namespace that SERRATE_ISA
// names. Nothing here may call an inline function from outside that namespace, not even
// std::bit_cast: the linker keeps one copy of such a function, and it could be the AVX-512 one.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#if defined(__SSE2__)
// GCC 12 warns about the deliberately undefined vectors inside its own intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define SERRATE_INLINE [[gnu::always_inline]] inline

namespace serrate::detail::cpu::SERRATE_ISA {

#if defined(__AVX512F__)
inline constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kVectorBytes = 32;
#else
inline constexpr int kVectorBytes = 16;
#endif

#if defined(__FMA__) || defined(__aarch64__)
inline constexpr bool kHasFma = true;
#else
inline constexpr bool kHasFma = false;
#endif

template <class T, int N>
struct VectorOf {
  using Type [[gnu::vector_size(N * sizeof(T))]] = T;
};

// N lanes of T. Arithmetic, comparisons and [] work as on scalars, and a T operand is broadcast.
template <class T, int N>
using VecN = typename VectorOf<T, N>::Type;

template <class T>
inline constexpr int kLanes = kVectorBytes / sizeof(T);

// One register of T.
template <class T>
using Vec = VecN<T, kLanes<T>>;

// T cannot be deduced from Vec<T>, so functions take any vector V and ask for its lane type.
template <class V>
using Lane = std::remove_cvref_t<decltype(V{}[0])>;

template <class V>
inline constexpr int kLanesOf = sizeof(V) / sizeof(Lane<V>);

template <class V>
concept FloatVector = std::floating_point<Lane<V>>;

template <class V>
concept IntegerVector = std::integral<Lane<V>>;

template <class V>
concept Vector = FloatVector<V> || IntegerVector<V>;

// What comparing two V of 32- or 64-bit lanes gives: all ones where it holds, and zero elsewhere.
template <class V>
using Mask = VecN<std::conditional_t<sizeof(Lane<V>) == 8, int64_t, int32_t>, kLanesOf<V>>;

// The lanes of V as unsigned integers, whose arithmetic wraps.
template <class V>
using Bits = VecN<std::make_unsigned_t<Lane<Mask<V>>>, kLanesOf<V>>;

template <class To, class From>
SERRATE_INLINE To bit_cast(From from) {
  return __builtin_bit_cast(To, from);
}

template <Vector V>
SERRATE_INLINE Bits<V> to_bits(V v) {
  return bit_cast<Bits<V>>(v);
}

template <class T, int N = kLanes<T>>
SERRATE_INLINE VecN<T, N> splat(T value) {
  return value - VecN<T, N>{};  // Adding zero instead would turn -0.0 into 0.0.
}

template <Vector V>
SERRATE_INLINE V select(Mask<V> mask, V if_set, V if_clear) {
  if constexpr (kVectorBytes > 16) {
    return mask ? if_set : if_clear;
  } else {
    // SSE2 cannot compare 64-bit integers, so ?: would test such a mask lane by lane.
    return bit_cast<V>((to_bits(if_set) & to_bits(mask)) | (to_bits(if_clear) & ~to_bits(mask)));
  }
}

// Whether a mask of one register has any lane set.
template <IntegerVector M>
SERRATE_INLINE bool any(M mask) {
#if defined(__AVX512F__)
  return _mm512_movepi32_mask(bit_cast<__m512i>(mask)) != 0;
#elif defined(__AVX2__)
  return _mm256_movemask_epi8(bit_cast<__m256i>(mask)) != 0;
#elif defined(__SSE2__)
  return _mm_movemask_epi8(bit_cast<__m128i>(mask)) != 0;
#else
  const auto halves = bit_cast<Vec<uint64_t>>(mask);
  return (halves[0] | halves[1]) != 0;
#endif
}

template <IntegerVector M>
SERRATE_INLINE bool all(M mask) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  return _mm256_movemask_epi8(bit_cast<__m256i>(mask)) == -1;
#else
  return !any(~mask);
#endif
}

// Bit i is set if lane i of a mask is.
template <IntegerVector M>
SERRATE_INLINE uint32_t lane_bits(M mask) {
  [[maybe_unused]] constexpr bool kWide = sizeof(Lane<M>) == 8;
#if defined(__AVX512F__)
  const auto bits = bit_cast<__m512i>(mask);
  return kWide ? _mm512_movepi64_mask(bits) : _mm512_movepi32_mask(bits);
#elif defined(__AVX2__)
  return kWide ? _mm256_movemask_pd(bit_cast<__m256d>(mask))
               : _mm256_movemask_ps(bit_cast<__m256>(mask));
#else
  uint32_t bits = 0;
  for (int lane = 0; lane < kLanesOf<M>; ++lane) bits |= (mask[lane] & 1) << lane;
  return bits;
#endif
}

// 0, 1, 2, ...
template <class T>
SERRATE_INLINE Vec<T> lane_indices() {
  static constexpr T kIndices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  Vec<T> indices;
  __builtin_memcpy(&indices, kIndices, sizeof indices);
  return indices;
}

// The mask of the first n lanes of a Vec<T>. n may be up to a vector's worth too few or too many.
template <class T>
SERRATE_INLINE Mask<Vec<T>> first_lanes(int64_t n) {
#if defined(__AVX512F__)
  using Index = Lane<Mask<Vec<T>>>;
  return lane_indices<Index>() < static_cast<Index>(n);
#else
  // One load, where a comparison would first have to broadcast n.
  alignas(128) static constexpr int64_t kOnesThenZeros[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
  Mask<Vec<T>> mask;
  const auto* zeros = reinterpret_cast<const char*>(kOnesThenZeros + 8);
  __builtin_memcpy(&mask, zeros - n * static_cast<int64_t>(sizeof(T)), sizeof mask);
  return mask;
#endif
}

// No load or store needs any alignment.
template <class T, int N = kLanes<T>>
SERRATE_INLINE VecN<T, N> load(const T* from) {
  VecN<T, N> v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

template <Vector V>
SERRATE_INLINE void store(Lane<V>* to, V v) {
  __builtin_memcpy(to, &v, sizeof v);
}

// The first n lanes from memory and `fill` in the rest, for 32- or 64-bit T and 0 <= n <= kLanes.
// Memory beyond them is not touched.
template <class T>
SERRATE_INLINE Vec<T> load_partial(const T* from, int64_t n, std::type_identity_t<T> fill = 0) {
  Vec<T> v = splat(fill);
#if defined(__AVX512F__)
  const auto words = static_cast<__mmask16>((1U << (n * sizeof(T) / 4)) - 1);
  return bit_cast<Vec<T>>(_mm512_mask_loadu_epi32(bit_cast<__m512i>(v), words, from));
#elif defined(__AVX2__)
  const auto mask = first_lanes<T>(n);
  const auto* words = reinterpret_cast<const int*>(from);
  return select(mask, bit_cast<Vec<T>>(_mm256_maskload_epi32(words, bit_cast<__m256i>(mask))), v);
#else
#pragma GCC unroll 4
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    if (lane < n) v[lane] = load<T, 1>(from + lane)[0];
  }
  return v;
#endif
}

template <class T>
SERRATE_INLINE void store_partial(T* to, Vec<T> v, int64_t n) {
#if defined(__AVX512F__)
  const auto words = static_cast<__mmask16>((1U << (n * sizeof(T) / 4)) - 1);
  _mm512_mask_storeu_epi32(to, words, bit_cast<__m512i>(v));
#elif defined(__AVX2__)
  const auto mask = bit_cast<__m256i>(first_lanes<T>(n));
  _mm256_maskstore_epi32(reinterpret_cast<int*>(to), mask, bit_cast<__m256i>(v));
#else
#pragma GCC unroll 4
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    if (lane < n) store(to + lane, VecN<T, 1>{v[lane]});
  }
#endif
}

// a * b + c, rounded once if kHasFma and twice otherwise.
template <FloatVector V>
SERRATE_INLINE V mul_add(V a, V b, V c) {
#if defined(__AVX512F__)
  if constexpr (sizeof(Lane<V>) == 4) {
    return _mm512_fmadd_ps(a, b, c);
  } else {
    return _mm512_fmadd_pd(a, b, c);
  }
#elif defined(__AVX2__)
  if constexpr (sizeof(Lane<V>) == 4) {
    return _mm256_fmadd_ps(a, b, c);
  } else {
    return _mm256_fmadd_pd(a, b, c);
  }
#elif defined(__aarch64__)
  if constexpr (sizeof(Lane<V>) == 4) {
    return vfmaq_f32(c, a, b);
  } else {
    return vfmaq_f64(c, a, b);
  }
#else
  return a * b + c;
#endif
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
