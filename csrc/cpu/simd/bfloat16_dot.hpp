// The instructions that multiply bfloat16 in pairs and add the products to float32 sums: AVX-512
// BF16's on vectors, and AMX's on tile registers. Both take subnormal inputs as zero, flush
// subnormal sums, and ignore the floating-point mode.
//
// They are in assembly because GCC 12's AMX intrinsics do not tell the compiler which memory they
// read. tests/cpp/emulated/ has the same functions as scalar loops.
#pragma once

#include "cpu/simd/vector.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {

// `count` elements, from 0 to a full vector, and then zeros. Memory beyond them is not touched.
SERRATE_INLINE Vec<uint16_t> load_halves(const uint16_t* from, int64_t count) {
  const auto mask = static_cast<__mmask32>((uint64_t{1} << count) - 1);
  return bit_cast<Vec<uint16_t>>(_mm512_maskz_loadu_epi16(mask, from));
}

// Adds to each sum the dot product of that lane's pair in `a` and its pair in `b`.
SERRATE_INLINE Vec<float> add_pair_products(Vec<float> sums, Vec<uint32_t> a, Vec<uint32_t> b) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}

// Gives each of this thread's 8 tile registers 16 rows of 64 bytes.
SERRATE_INLINE void configure_tiles() {
  struct alignas(64) Configuration {
    uint8_t palette = 1;
    uint8_t start_row = 0;
    uint8_t reserved[14] = {};
    uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
    uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
  };
  static_assert(sizeof(Configuration) == 64);
  static constexpr Configuration kConfiguration;
  asm volatile("ldtilecfg %0" : : "m"(kConfiguration));
}

// After this, a context switch or a signal has no tile registers to save.
SERRATE_INLINE void release_tiles() { asm volatile("tilerelease"); }

template <int kTile>
SERRATE_INLINE void zero_tile() {
  asm volatile("tilezero %%tmm%c0" : : "n"(kTile));
}

// `stride` is in bytes, here and below.
template <int kTile>
SERRATE_INLINE void load_tile(const void* from, int64_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "n"(kTile) : "memory");
}

// The same, with a hint that the data need not stay in L1.
template <int kTile>
SERRATE_INLINE void stream_tile(const void* from, int64_t stride) {
  asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "n"(kTile) : "memory");
}

template <int kTile>
SERRATE_INLINE void store_tile(void* to, int64_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "n"(kTile) : "memory");
}

// sums[i][j] += the dot product of the pairs a[i][k] and b[k][j], for each k.
template <int kSums, int kA, int kB>
SERRATE_INLINE void add_tile_product() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "n"(kSums), "n"(kA), "n"(kB));
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
