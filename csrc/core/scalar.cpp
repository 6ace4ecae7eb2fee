// Range checks for scalars, and their conversion to the bits that a kernel is given.
#include "core/scalar.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

#include "core/float32.hpp"
#include "core/message.hpp"

namespace serrate::detail {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Rounds to `digits` significant bits, or fewer below 2^min_exponent, without double rounding.
double round_to(double value, int digits, int min_exponent, int max_exponent) {
  if (value == 0 || !std::isfinite(value)) return value;
  const int ulp_exponent = std::max(std::ilogb(value), min_exponent) - digits + 1;
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -ulp_exponent)), ulp_exponent);
  const bool overflows = std::abs(rounded) >= std::ldexp(1.0, max_exponent + 1);
  return overflows ? std::copysign(kInfinity, value) : rounded;
}

// The bits of a float16, from the float that equals it.
std::uint16_t float16_bits(float value) {
  const unsigned sign = std::signbit(value) ? 0x8000U : 0U;
  const float magnitude = std::abs(value);
  if (std::isnan(value)) return sign | 0x7e00U;
  if (std::isinf(value)) return sign | 0x7c00U;
  if (magnitude < 0x1p-14F) return sign | static_cast<unsigned>(magnitude * 0x1p24F);
  return sign | ((std::bit_cast<std::uint32_t>(magnitude) >> 13) - ((127 - 15) << 10));
}

// A float that is a whole number within 64 bits, as that integer.
Scalar as_integer(Scalar scalar) {
  const double real = scalar.real();
  if (scalar.kind() != Scalar::Kind::real || real != std::trunc(real)) return scalar;
  if (real < -0x1p63 || real >= 0x1p64) return scalar;
  return real < 0 ? Scalar(static_cast<std::int64_t>(real))
                  : Scalar(static_cast<std::uint64_t>(real));
}

std::uint64_t computed_bits(Scalar scalar, DType dtype) {
  const auto single = [](double value) {
    return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  };
  switch (dtype) {
    case DType::float16: return single(round_to(scalar.real(), 11, -14, 15));
    case DType::bfloat16: return single(round_to(scalar.real(), 8, -126, 127));
    case DType::float32: return single(scalar.real());
    case DType::float64: return std::bit_cast<std::uint64_t>(scalar.real());
    case DType::int64:
    case DType::uint64: return as_integer(scalar).integer();
    default: return static_cast<std::uint32_t>(as_integer(scalar).integer());
  }
}

}  // namespace

std::string format_scalar(Scalar scalar) {
  switch (scalar.kind()) {
    case Scalar::Kind::boolean: return scalar.integer() != 0 ? "True" : "False";
    case Scalar::Kind::integer: return std::to_string(scalar.integer());
    case Scalar::Kind::unsigned_integer:
      return std::to_string(static_cast<std::uint64_t>(scalar.integer()));
    default:
      std::array<char, 32> text{};
      return {text.data(), std::to_chars(text.begin(), text.end(), scalar.real()).ptr};
  }
}

DType default_dtype(Scalar scalar) {
  if (scalar.kind() == Scalar::Kind::boolean) return DType::boolean;
  return scalar.kind() == Scalar::Kind::real ? DType::float32 : DType::int64;
}

DType result_type(DType dtype, Scalar scalar) {
  const bool adopts = is_float(dtype) || (is_integer(dtype) && scalar.kind() != Scalar::Kind::real);
  return adopts ? dtype : default_dtype(scalar);
}

bool holds(DType dtype, Scalar scalar) {
  if (is_float(dtype)) return true;
  scalar = as_integer(scalar);
  switch (scalar.kind()) {
    case Scalar::Kind::real:
    case Scalar::Kind::huge_integer: return false;
    case Scalar::Kind::unsigned_integer: return dtype == DType::uint64;
    default:
      return scalar.integer() >= lowest(dtype).integer() &&
             (dtype == DType::uint64 || scalar.integer() <= highest(dtype).integer());
  }
}

void check_holds(std::string_view op, std::string_view what, DType dtype, Scalar scalar) {
  if (!holds(dtype, scalar)) {
    fail<ValueError>(op, ": ", dtype, " cannot hold ", what, " ", format_scalar(scalar),
                     " exactly.");
  }
}

void check_default_float(std::string_view op, double value) {
  if (!is_lossy_in_float32(value)) return;
  fail<ValueError>(op, ": float32, the default, cannot hold ", format_scalar(value),
                   ". Pass dtype=float64, or dtype=float32 to round it.");
}

ValuePtr scalar_value(std::string_view op, Scalar scalar, DType dtype) {
  const bool integral = scalar.kind() != Scalar::Kind::real;
  if (integral && !holds(dtype, scalar)) {
    fail<OverflowError>(op, ": the integer ", format_scalar(scalar), " does not fit ", dtype, ".");
  }
  check_holds(op, "the value", dtype, scalar);
  return share({.form = Form::scalar,
                .dtype = dtype,
                .bits = computed_bits(scalar, dtype),
                .integral = integral});
}

std::uint64_t stored_bits(const Value& scalar) {
  const auto low = static_cast<std::uint32_t>(scalar.bits);
  if (scalar.dtype == DType::float16) return float16_bits(std::bit_cast<float>(low));
  if (scalar.dtype == DType::bfloat16) return low >> 16;
  return scalar.bits & (~std::uint64_t{0} >> (64 - 8 * size_of(scalar.dtype)));
}

Scalar lowest(DType dtype) {
  if (is_float(dtype)) return -kInfinity;
  return is_signed_integer(dtype) ? Scalar(-highest(dtype).integer() - 1) : Scalar(false);
}

Scalar highest(DType dtype) {
  if (is_float(dtype)) return kInfinity;
  if (dtype == DType::boolean) return true;
  return ~std::uint64_t{0} >> (64 - 8 * size_of(dtype) + (is_signed_integer(dtype) ? 1 : 0));
}

}  // namespace serrate::detail
