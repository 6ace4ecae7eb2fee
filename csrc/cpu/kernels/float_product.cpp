// The `prod` reducer on floats.
//
// Rows are not multiplied in order, so a partial product could overflow where the whole does not.
// Each is therefore a float64 times a separate power of two. Only a multiplication that would leave
// the safe range moves anything into that exponent, which changes no bit of the result.
//
// At width 1 a vector holds consecutive rows, and in wider rows it holds columns.
//
// A few float32 factors cannot take a safe product out of float64's range, so they share one check.
#include "cpu/kernels/dispatch.hpp"
#include "cpu/simd/basic.hpp"

namespace serrate::detail::cpu::SERRATE_ISA {
namespace {

constexpr int kProducts = kLanes<double>;
constexpr double kLargestSafe = 0x1p400;
constexpr double kSmallestSafe = 0x1p-400;
constexpr int64_t kFactorsPerCheck = 4;  // Each is within 2**±149.
static_assert(kMinAccumulators % (kFactorsPerCheck * kProducts) == 0, "no tile cuts such a group");

[[gnu::noinline]] double multiply_apart(double product, double factor, int64_t& exponent) {
  int of_product = 0;
  int of_factor = 0;
  const double result = __builtin_frexp(product, &of_product) * __builtin_frexp(factor, &of_factor);
  exponent += of_product + of_factor;
  return result;
}

// Zero, infinity and NaN need no exponent.
template <class V>
SERRATE_INLINE auto leaves_safe_range(V size, V product, V factor) {
  return ((size < kSmallestSafe) & (product != 0) & (factor != 0)) |
         ((size > kLargestSafe) & (product * 0 == 0));
}

SERRATE_INLINE double times(double product, double factor, int64_t& exponent) {
  const double result = product * factor;
  const double size = __builtin_fabs(result);
  if (size >= kSmallestSafe && size <= kLargestSafe) [[likely]] {
    return result;
  }
  return leaves_safe_range(size, product, factor) ? multiply_apart(product, factor, exponent)
                                                  : result;
}

template <class T>
struct FloatProduct {
  // A state has this many products, and then as many exponents.
  static int64_t count_at(int64_t width) { return width == 1 ? kProducts : width; }

  SERRATE_INLINE static T rounded(double product, int64_t exponent) {
    if (exponent == 0) return static_cast<T>(product);
    const auto power = static_cast<int>(larger(smaller(exponent, 4096), -4096));
    return static_cast<T>(__builtin_ldexp(product, power));
  }

  // GCC would widen the two halves apart.
  SERRATE_INLINE static Vec<double> factors_at(const T* from) {
    const auto factors = load<T, kProducts>(from);
#if defined(__AVX512F__)
    if constexpr (sizeof(T) == 4) return _mm512_maskz_cvtps_pd(0xff, factors);
#elif defined(__AVX2__)
    if constexpr (sizeof(T) == 4) return _mm256_cvtps_pd(factors);
#endif
    return __builtin_convertvector(factors, Vec<double>);
  }

  // Takes back into the safe range what float32 factors have taken out of it.
  SERRATE_INLINE static Vec<double> made_safe(Vec<double> product, int64_t* exponents) {
    const Vec<double> size = simd::abs(product);
    if (any((size < kSmallestSafe) | (size > kLargestSafe)) &&
        any(leaves_safe_range(size, product, splat(1.0)))) [[unlikely]] {
      double lanes[kProducts];
      store(lanes, product);
      for (int i = 0; i < kProducts; ++i) lanes[i] = times(lanes[i], 1, exponents[i]);
      return load(lanes);
    }
    return product;
  }

  // Multiplies a vector of products by `count` vectors that lie `stride` apart.
  template <bool kConsecutive>
  SERRATE_INLINE static void by_vectors(double* products, int64_t* exponents, const T* from,
                                        int64_t count, int64_t stride) {
    Vec<double> product = load(products);
    if constexpr (sizeof(T) == 4) {
      const auto factor = [&](int64_t i) { return factors_at(from + i * stride); };
      for (; count >= kFactorsPerCheck; count -= kFactorsPerCheck) {
        // Wider rows are multiplied in order, since a tile may start at any of them.
        product = kConsecutive ? product * (factor(0) * factor(1) * (factor(2) * factor(3)))
                               : product * factor(0) * factor(1) * factor(2) * factor(3);
        product = made_safe(product, exponents);
        from += kFactorsPerCheck * stride;
      }
      for (int64_t i = 0; i < count; ++i) product *= factor(i);
      return store(products, count > 0 ? made_safe(product, exponents) : product);
    }
    for (; count > 0; --count, from += stride) {
      const Vec<double> factor = factors_at(from);
      const Vec<double> result = product * factor;
      if (any(leaves_safe_range(simd::abs(result), product, factor))) [[unlikely]] {
        store(products, product);
        for (int i = 0; i < kProducts; ++i) products[i] = times(products[i], from[i], exponents[i]);
        product = load(products);
      } else {
        product = result;
      }
    }
    store(products, product);
  }

  SERRATE_INLINE static double by_column(double product, int64_t& exponent, const T* from,
                                         int64_t rows, int64_t stride) {
    for (; sizeof(T) == 4 && rows >= kFactorsPerCheck; rows -= kFactorsPerCheck) {
      product = product * from[0] * from[stride] * from[2 * stride];
      product = times(product, from[3 * stride], exponent);
      from += kFactorsPerCheck * stride;
    }
    for (; rows > 0; --rows, from += stride) product = times(product, *from, exponent);
    return product;
  }

  static void advance(std::byte* state, const std::byte* bytes, int64_t rows, int64_t width,
                      int64_t stride, int64_t first) {
    const T* from = as<T>(bytes);
    const int64_t count = count_at(width);
    auto* products = as<double>(state);
    int64_t* exponents = as<int64_t>(state) + count;
    for (int64_t i = 0; first == 0 && i < count; ++i) {
      products[i] = 1;
      exponents[i] = 0;
    }
    if (stride == 1) {
      const int64_t whole = rows & -kProducts;
      by_vectors<true>(products, exponents, from, whole / kProducts, kProducts);
      products[0] = by_column(products[0], exponents[0], from + whole, rows - whole, 1);
      return;
    }
    for (; rows > 0; rows -= kRowsAtOnce, from += kRowsAtOnce * stride) {
      const int64_t taken = smaller(rows, kRowsAtOnce);
      int64_t at = 0;
      for (; at + kProducts <= width; at += kProducts) {
        by_vectors<false>(products + at, exponents + at, from + at, taken, stride);
      }
      for (; at < width; ++at) {
        products[at] = by_column(products[at], exponents[at], from + at, taken, stride);
      }
    }
  }

  static void merge(std::byte* to, std::byte* states, int64_t chunks, int64_t /*chunk_rows*/,
                    int64_t width, int64_t pitch) {
    const int64_t count = count_at(width);
    for (int64_t column = 0; column < width; ++column) {
      double product = 1;
      int64_t exponent = 0;
      for (int64_t chunk = 0; chunk < chunks; ++chunk) {
        const std::byte* state = states + chunk * pitch;
        for (int64_t i = column; i < count; i += width) {
          product = times(product, as<double>(state)[i], exponent);
          exponent += as<int64_t>(state)[count + i];
        }
      }
      as<T>(to)[column] = rounded(product, exponent);
    }
  }

  static void segments(std::byte* to, const std::byte* from, SegmentRun run, int64_t width,
                       std::byte* state) {
    constexpr int64_t kFewFactors = 32;  // Not worth a vector.
    for (int64_t i = 0; i < run.count; ++i, to += width * sizeof(T)) {
      const int64_t rows = run.offsets[i + 1] - run.offsets[i];
      if (width == 1 && rows <= kFewFactors) {
        int64_t exponent = 0;
        const double product = by_column(1, exponent, as<T>(from), rows, 1);
        *as<T>(to) = rounded(product, exponent);
      } else {
        advance(state, from, rows, width, width, 0);
        merge(to, state, 1, rows, width, 0);
      }
      from += rows * width * sizeof(T);
    }
  }
};

template <class T>
void install_product(Kernels& kernels) {
  kernels.stateful[static_cast<int>(Reducer::prod)][kIndexOf<T>] = {
      FloatProduct<T>::segments, FloatProduct<T>::advance, FloatProduct<T>::merge};
}

}  // namespace

void install_float_products(Kernels& kernels) {
  install_product<float>(kernels);
  install_product<double>(kernels);
}

}  // namespace serrate::detail::cpu::SERRATE_ISA
