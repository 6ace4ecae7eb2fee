// The names of the dtypes, and type promotion between two of them.
#include "serrate/dtype.hpp"

#include <array>
#include <utility>

namespace serrate {

std::string_view name_of(DType dtype) {
  static constexpr std::array<std::string_view, 13> kNames = {
      "bool",   "int8",   "int16",   "int32",    "int64",   "uint8",  "uint16",
      "uint32", "uint64", "float16", "bfloat16", "float32", "float64"};
  return kNames[static_cast<int>(dtype)];
}

DType result_type(DType a, DType b) {
  if (a > b) std::swap(a, b);
  if (a == DType::float16 && b == DType::bfloat16) return DType::float32;
  if (!is_signed_integer(a) || !is_unsigned_integer(b)) return b;
  if (size_of(a) > size_of(b)) return a;
  switch (b) {  // The smallest signed type that holds both.
    case DType::uint8: return DType::int16;
    case DType::uint16: return DType::int32;
    case DType::uint32: return DType::int64;
    default: return DType::float64;
  }
}

}  // namespace serrate
