// floor_divide and remainder of integers by one divisor, as a multiplication and shifts. The method
// is that of Granlund and Montgomery, "Division by invariant integers using multiplication".
#include "cpu/kernels/dispatch.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {
namespace {

// The products of the low halves of 64-bit lanes.
SERRATE_INLINE Vec<uint64_t> multiply_halves(Vec<uint64_t> a, Vec<uint64_t> b) {
#if defined(__AVX512F__)
  return bit_cast<Vec<uint64_t>>(
      _mm512_maskz_mul_epu32(0xff, bit_cast<__m512i>(a), bit_cast<__m512i>(b)));
#elif defined(__AVX2__)
  return bit_cast<Vec<uint64_t>>(_mm256_mul_epu32(bit_cast<__m256i>(a), bit_cast<__m256i>(b)));
#elif defined(__SSE2__)
  return bit_cast<Vec<uint64_t>>(_mm_mul_epu32(bit_cast<__m128i>(a), bit_cast<__m128i>(b)));
#else
  return (a & 0xffffffffU) * (b & 0xffffffffU);
#endif
}

// The high half of each lane's product with `factor`.
template <class U>
SERRATE_INLINE Vec<U> multiply_high(Vec<U> v, U factor) {
  if constexpr (sizeof(U) == 8) {
    const Vec<U> low = splat(factor);
    const Vec<U> high = splat(factor >> 32);
    const Vec<U> first = multiply_halves(v >> 32, low) + (multiply_halves(v, low) >> 32);
    const Vec<U> second = multiply_halves(v, high) + (first & 0xffffffffU);
    return multiply_halves(v >> 32, high) + (first >> 32) + (second >> 32);
  } else {
    // The even lanes and then the odd ones, each in lanes of twice the width.
    using Twice = std::conditional_t<sizeof(U) == 1, uint16_t,
                                     std::conditional_t<sizeof(U) == 2, uint32_t, uint64_t>>;
    constexpr int kBits = 8 * sizeof(U);
    constexpr Twice kLow = static_cast<U>(-1);
    const auto times = [wide = splat<Twice>(factor)](Vec<Twice> half) {
      if constexpr (sizeof(U) == 4) return multiply_halves(half, wide);
      return half * wide;
    };
    const auto pairs = bit_cast<Vec<Twice>>(v);
    return bit_cast<Vec<U>>(times(pairs & kLow) >> kBits |
                            (times(pairs >> kBits) & static_cast<Twice>(~kLow)));
  }
}

// Instruction sets shift no bytes.
template <class U>
SERRATE_INLINE Vec<U> shift_lanes_right(Vec<U> v, int count) {
  if constexpr (sizeof(U) == 1) {
    return bit_cast<Vec<U>>(bit_cast<Vec<uint32_t>>(v) >> count) &
           splat(static_cast<U>(0xff >> count));
  }
  return v >> count;
}

// Divides unsigned lanes by a number that is not 0.
template <class U>
class Divider {
 public:
  explicit Divider(U divisor) {
    const int log = divisor == 1 ? 0 : 64 - __builtin_clzll(divisor - 1);  // Rounded up.
    const __uint128_t excess = (__uint128_t{1} << log) - divisor;
    factor_ = static_cast<U>((excess << 8 * sizeof(U)) / divisor + 1);
    first_shift_ = log > 0 ? 1 : 0;
    second_shift_ = log - first_shift_;
  }

  SERRATE_INLINE Vec<U> quotient(Vec<U> n) const {
    const Vec<U> high = multiply_high<U>(n, factor_);
    return shift_lanes_right<U>(high + shift_lanes_right<U>(n - high, first_shift_), second_shift_);
  }

 private:
  U factor_;
  int first_shift_;
  int second_shift_;
};

// As in simd/division.hpp, dividing by 0 gives 0, and the lowest integer divided by -1 wraps.
template <Op kOp, class T>
void divide_by_uniform(std::byte* to, const ValueRef* args, int64_t count) {
  using U = std::make_unsigned_t<T>;
  const U divisor = element_at(as<U>(args[1].data));
  if (divisor == 0) return void(__builtin_memset(to, 0, count * sizeof(T)));
  const bool is_negative = static_cast<T>(divisor) < 1;
  const Divider<U> divider(is_negative ? static_cast<U>(-divisor) : divisor);
  const Vec<U> negation = splat(static_cast<U>(is_negative ? -1 : 0));
  map_array<kLanes<U>>(as<U>(args[0].data), as<U>(to), count, [=](Vec<U> n) {
    Vec<U> quotient;
    if constexpr (std::is_signed_v<T>) {
      // Both signs are flipped to make the divisor positive. Then floor(n / d) is ~(~n / d) where n
      // is negative.
      const auto signed_n = bit_cast<Vec<T>>(n);
      const auto below = bit_cast<Vec<U>>(is_negative ? signed_n > 0 : signed_n < 0);
      quotient = divider.quotient(((n ^ negation) - negation) ^ below) ^ below;
    } else {
      quotient = divider.quotient(n);
    }
    return kOp == Op::floor_divide ? quotient : n - quotient * divisor;
  });
}

template <class... T>
void install_divisions(Kernels& kernels) {
  auto& quotients = kernels.by_uniform[static_cast<int>(Op::floor_divide)];
  auto& remainders = kernels.by_uniform[static_cast<int>(Op::remainder)];
  ((quotients[kIndexOf<T>] = divide_by_uniform<Op::floor_divide, T>), ...);
  ((remainders[kIndexOf<T>] = divide_by_uniform<Op::remainder, T>), ...);
}

}  // namespace

void install_uniform_divisions(Kernels& kernels) {
  install_divisions<int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t>(
      kernels);
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
