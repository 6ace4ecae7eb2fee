// Which results can leave the range of a small integer dtype.
#pragma once

#include "program/op.hpp"

namespace serrate::detail {

// Whether the op's result fits any integer dtype that its operands fit.
constexpr bool stays_in_range(Op op) {
  return op == Op::where || op == Op::clip || op == Op::maximum || op == Op::minimum ||
         op == Op::bitwise_and || op == Op::bitwise_or || op == Op::bitwise_xor;
}

}  // namespace serrate::detail
