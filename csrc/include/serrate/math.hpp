#pragma once

#include <cstdint>
#include <optional>

#include "serrate/array.hpp"

namespace serrate {

// One function per row of elementwise.def, which also says what each does.
#define SERRATE_OP_1(name) SERRATE_API Array name(const Operand& x);
#define SERRATE_OP_2(name) SERRATE_API Array name(const Operand& x1, const Operand& x2);
#define SERRATE_OP_3(name) \
  SERRATE_API Array name(const Operand& x1, const Operand& x2, const Operand& x3);
#define SERRATE_OP(name, arity, ...) SERRATE_OP_##arity(name)
#include "serrate/elementwise.def"
#undef SERRATE_OP_1
#undef SERRATE_OP_2
#undef SERRATE_OP_3

inline Array truncate(const Operand& x) { return trunc(x); }
inline Array ceiling(const Operand& x) { return ceil(x); }

/// A copy in another dtype. Integers wrap. Floats truncate and saturate to integers of 32 bits or
/// more, and go to narrower ones through int32.
SERRATE_API Array astype(const Array& x, DType dtype);

/// Zeroes what lies below, or above, the k-th diagonal of the last two axes.
SERRATE_API Array triu(const Array& x, std::int64_t k = 0);
SERRATE_API Array tril(const Array& x, std::int64_t k = 0);

inline Array operator+(const Operand& a, const Operand& b) { return add(a, b); }
inline Array operator-(const Operand& a, const Operand& b) { return subtract(a, b); }
inline Array operator*(const Operand& a, const Operand& b) { return multiply(a, b); }
inline Array operator/(const Operand& a, const Operand& b) { return divide(a, b); }
inline Array operator%(const Operand& a, const Operand& b) { return remainder(a, b); }
inline Array operator&(const Operand& a, const Operand& b) { return bitwise_and(a, b); }
inline Array operator|(const Operand& a, const Operand& b) { return bitwise_or(a, b); }
inline Array operator^(const Operand& a, const Operand& b) { return bitwise_xor(a, b); }
inline Array operator<(const Operand& a, const Operand& b) { return less(a, b); }
inline Array operator<=(const Operand& a, const Operand& b) { return less_equal(a, b); }
inline Array operator>(const Operand& a, const Operand& b) { return greater(a, b); }
inline Array operator>=(const Operand& a, const Operand& b) { return greater_equal(a, b); }
inline Array operator-(const Array& x) { return negative(x); }
inline Array operator~(const Array& x) { return bitwise_invert(x); }

}  // namespace serrate
