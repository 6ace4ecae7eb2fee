// Stands in for the header of this name in csrc/, so that any host can run the kernels over it. It
// follows the pseudocode in Intel's manual, and aborts where the hardware would fault.
#pragma once

#include <cmath>
#include <cstdlib>
#include <cstring>

#include "cpu/simd/vector.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {

inline Vec<uint16_t> load_halves(const uint16_t* from, int64_t count) {
  if (count < 0 || count > kLanes<uint16_t>) std::abort();
  Vec<uint16_t> halves{};
  std::memcpy(&halves, from, count * sizeof *from);
  return halves;
}

inline float flushed(float x) { return std::fabs(x) < 0x1p-126F ? std::copysign(0.0F, x) : x; }

// `half` is 0 for the low elements of the two pairs, and 1 for the high ones.
inline float add_half_product(float sum, uint32_t a, uint32_t b, int half) {
  const auto element = [=](uint32_t pair) {
    return flushed(bit_cast<float>(pair >> 16 * half << 16));
  };
  return flushed(static_cast<float>(double{element(a)} * element(b) + flushed(sum)));
}

inline Vec<float> add_pair_products(Vec<float> sums, Vec<uint32_t> a, Vec<uint32_t> b) {
  for (int i = 0; i < kLanes<float>; ++i) {
    sums[i] = add_half_product(add_half_product(sums[i], a[i], b[i], 1), a[i], b[i], 0);
  }
  return sums;
}

inline thread_local bool tiles_are_configured = false;

inline auto& tile_register(int index) {
  thread_local uint32_t registers[8][16][16];
  if (!tiles_are_configured) std::abort();
  return registers[index];
}

inline void configure_tiles() { tiles_are_configured = true; }
inline void release_tiles() { tiles_are_configured = false; }

template <int kTile>
void zero_tile() {
  for (auto& row : tile_register(kTile)) std::memset(row, 0, sizeof row);
}

template <int kTile>
void load_tile(const void* from, int64_t stride) {
  for (int row = 0; row < 16; ++row) {
    std::memcpy(tile_register(kTile)[row], static_cast<const char*>(from) + row * stride, 64);
  }
}

template <int kTile>
void stream_tile(const void* from, int64_t stride) {
  load_tile<kTile>(from, stride);
}

template <int kTile>
void store_tile(void* to, int64_t stride) {
  for (int row = 0; row < 16; ++row) {
    std::memcpy(static_cast<char*>(to) + row * stride, tile_register(kTile)[row], 64);
  }
}

template <int kSums, int kA, int kB>
void add_tile_product() {
  static_assert(kSums != kA && kSums != kB && kA != kB);
  auto& sums = tile_register(kSums);
  const auto& a = tile_register(kA);
  const auto& b = tile_register(kB);
  for (int i = 0; i < 16; ++i) {
    for (int j = 0; j < 16; ++j) {
      float low = 0;
      float high = 0;
      for (int k = 0; k < 16; ++k) {
        low = add_half_product(low, a[i][k], b[k][j], 0);
        high = add_half_product(high, a[i][k], b[k][j], 1);
      }
      sums[i][j] = bit_cast<uint32_t>(flushed(bit_cast<float>(sums[i][j]) + flushed(low + high)));
    }
  }
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
