// The functions that fill the dispatch table, and helpers that the kernels share. Like them, it is
// compiled once per instruction set.
#pragma once

#include <limits>
#include <utility>

#include "cpu/kernels.hpp"
#include "cpu/simd/convert.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {

void install_elementwise(Kernels& kernels);
void install_uniform_divisions(Kernels& kernels);
void install_folds(Kernels& kernels);
void install_arg_reductions(Kernels& kernels);
void install_float_products(Kernels& kernels);
void install_weighted_sums(Kernels& kernels);
void install_chains(Kernels& kernels);
void install_combined_loops(Kernels& kernels);
void install_narrow_ops(Kernels& kernels);
void install_narrow_folds(Kernels& kernels);
void install_scans(Kernels& kernels);
void install_copies(Kernels& kernels);
void install_sorts(Kernels& kernels);
void install_matmul(Kernels& kernels);
void install_attention(Kernels& kernels);
void install_nearest(Kernels& kernels);

// The index of T's dtype in the dispatch table.
template <class T>
inline constexpr int kIndexOf = static_cast<int>(dtype_of<T>());
template <>
inline constexpr int kIndexOf<Bool> = static_cast<int>(DType::boolean);
template <>
inline constexpr int kIndexOf<Float16> = static_cast<int>(DType::float16);
template <>
inline constexpr int kIndexOf<BFloat16> = static_cast<int>(DType::bfloat16);

// Calls `visit` with a value of each compute type.
template <class Visit>
void for_compute_types(Visit visit) {
  visit(float{});
  visit(double{});
  visit(int32_t{});
  visit(uint32_t{});
  visit(int64_t{});
  visit(uint64_t{});
}

template <class T>
SERRATE_INLINE T* as(std::byte* bytes) {
  return reinterpret_cast<T*>(bytes);
}

template <class T>
SERRATE_INLINE const T* as(const std::byte* bytes) {
  return reinterpret_cast<const T*>(bytes);
}

SERRATE_INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
SERRATE_INLINE int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

template <class T>
SERRATE_INLINE T element_at(const T* from) {
  return load<T, 1>(from)[0];
}

// Branches around the masked store, which costs ten times a plain one on some CPUs. Use it where
// most vectors are full.
template <class T>
SERRATE_INLINE void store_up_to(T* to, Vec<T> v, int64_t lanes) {
  lanes == kLanes<T> ? store(to, v) : store_partial(to, v, lanes);
}

// A non-temporal store, which skips the read for ownership of an ordinary one.
SERRATE_INLINE void stream_vector(std::byte* to, Vec<uint64_t> v) {
#if defined(__AVX512F__)
  _mm512_stream_si512(as<__m512i>(to), bit_cast<__m512i>(v));
#elif defined(__AVX2__)
  _mm256_stream_si256(as<__m256i>(to), bit_cast<__m256i>(v));
#elif defined(__SSE2__)
  _mm_stream_si128(as<__m128i>(to), bit_cast<__m128i>(v));
#else
  store(as<uint64_t>(to), v);
#endif
}

// How many rows a loop over columns reads at once. The hardware prefetcher tracks only so many
// streams.
inline constexpr int64_t kRowsAtOnce = 8;

inline constexpr uintptr_t kPrefetchBytes = 2048;

// Adds as integers, since the address may be past the end of the array.
SERRATE_INLINE void prefetch(const void* address, uintptr_t ahead) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(address) + ahead));
}

SERRATE_INLINE bool is_amd() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

// Prefetches across page boundaries and between calls. AMD CPUs do that in hardware, and are up to
// a fifth slower with software prefetches as well.
SERRATE_INLINE void prefetch_beyond(const void* address) {
  prefetch(address, is_amd() ? 0 : kPrefetchBytes);
}

template <class T>
consteval T value_of(Identity identity) {
  using Limits = std::numeric_limits<T>;
  constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  constexpr T kLowest = Limits::has_infinity ? -kHighest : Limits::min();
  switch (identity) {
    case Identity::one: return 1;
    case Identity::minus_one: return static_cast<T>(-1);
    case Identity::lowest: return kLowest;
    case Identity::highest: return kHighest;
    case Identity::zero: break;
  }
  return 0;
}

template <int kFirst, Vector V, int... kLane>
SERRATE_INLINE V every_other(V a, V b, std::integer_sequence<int, kLane...> /*lanes*/) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, (2 * kLane + kFirst)...);
#else
  return __builtin_shuffle(a, b, Mask<V>{(2 * kLane + kFirst)...});
#endif
}

// The even lanes of a, then those of b.
template <Vector V>
SERRATE_INLINE V evens(V a, V b) {
  return every_other<0>(a, b, std::make_integer_sequence<int, kLanesOf<V>>{});
}

template <Vector V>
SERRATE_INLINE V odds(V a, V b) {
  return every_other<1>(a, b, std::make_integer_sequence<int, kLanesOf<V>>{});
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
