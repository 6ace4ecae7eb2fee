#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace serrate {

/// A number with no dtype of its own: it adopts that of the tensor it meets.
class Scalar {
 public:
  enum class Kind : std::uint8_t {
    boolean,
    integer,           ///< Fits int64.
    unsigned_integer,  ///< Fits only uint64.
    huge_integer,      ///< Fits neither, so only `real()` is known.
    real,
  };

  template <class T>
    requires std::is_arithmetic_v<T>
  constexpr Scalar(T value) : real_(static_cast<double>(value)) {  // NOLINT(*-explicit-*)
    if constexpr (std::integral<T>) {
      integer_ = static_cast<std::int64_t>(value);  // NOLINT(*-signed-char-misuse)
      kind_ = std::same_as<T, bool> ? Kind::boolean : Kind::integer;
      if (std::is_unsigned_v<T> && integer_ < 0) kind_ = Kind::unsigned_integer;
    }
  }
  /// An integer beyond 64 bits, as Python has them.
  static constexpr Scalar huge_integer(double nearest) {
    Scalar scalar(nearest);
    scalar.kind_ = Kind::huge_integer;
    return scalar;
  }

  constexpr Kind kind() const { return kind_; }
  constexpr double real() const { return real_; }
  /// The low 64 bits of a bool or an integer.
  constexpr std::int64_t integer() const { return integer_; }

 private:
  Kind kind_ = Kind::real;
  double real_;
  std::int64_t integer_ = 0;
};

}  // namespace serrate
