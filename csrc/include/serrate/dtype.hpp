#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "serrate/export.hpp"

namespace serrate {

/// The type of a tensor's elements.
enum class DType : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
};

constexpr bool is_float(DType dtype) { return dtype >= DType::float16; }
constexpr bool is_signed_integer(DType dtype) {
  return dtype >= DType::int8 && dtype <= DType::int64;
}
constexpr bool is_unsigned_integer(DType dtype) {
  return dtype >= DType::uint8 && dtype <= DType::uint64;
}
constexpr bool is_integer(DType dtype) {
  return is_signed_integer(dtype) || is_unsigned_integer(dtype);
}

/// The bytes in one element.
constexpr int size_of(DType dtype) {
  switch (dtype) {
    case DType::boolean:
    case DType::int8:
    case DType::uint8: return 1;
    case DType::int16:
    case DType::uint16:
    case DType::float16:
    case DType::bfloat16: return 2;
    case DType::int32:
    case DType::uint32:
    case DType::float32: return 4;
    default: return 8;
  }
}

/// "bool", "int8", ..., "float64".
SERRATE_API std::string_view name_of(DType dtype);

/// The dtype in which an op on tensors of these two dtypes is computed.
SERRATE_API DType result_type(DType a, DType b);

/// The dtype that stores the C++ type T.
template <class T>
  requires std::is_arithmetic_v<T> && (sizeof(T) <= 8)
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DType::float32 : DType::float64;
  } else {
    constexpr int first = static_cast<int>(std::is_signed_v<T> ? DType::int8 : DType::uint8);
    return static_cast<DType>(first + (sizeof(T) == 8 ? 3 : sizeof(T) / 2));
  }
}

}  // namespace serrate
