// Detects numbers that would be silently damaged by float32, the default dtype. The Cython list
// converter includes this header too.
#pragma once

#include <cmath>
#include <cstdint>

namespace serrate::detail {

// Whether the number overflows, or looks like a timestamp or an id and loses digits: it is between
// 2^24 and 2^64 in size, inexact in float32, and written with more than 7 significant digits.
inline bool is_lossy_in_float32(double number) {
  constexpr double kOverflows = 0x1.ffffffp127;  // Halfway from the largest float to 2^128.
  const double size = std::abs(number);
  if (!(size > 0x1p24)) [[likely]] {
    return false;
  }
  if (size >= 0x1p64) return size >= kOverflows && std::isfinite(size);
  if (static_cast<float>(size) == size) return false;
  // The unit of the 7th significant digit. In this range, a double holds any such number exactly.
  double last_digit = 10;
  while (size >= last_digit * 1e7) last_digit *= 10;
  return std::rint(size / last_digit) * last_digit != size;
}

// The same for an integer of this magnitude, which a double may round.
inline bool is_lossy_integer(std::uint64_t size) {
  const auto nearest = static_cast<double>(size);
  return nearest == 0x1p64 || static_cast<std::uint64_t>(nearest) != size ||
         is_lossy_in_float32(nearest);
}

}  // namespace serrate::detail
