// Narrow lanes: bools and small integers computed at their own width.
//
// A Program computes them as int32, which takes up to four times the vectors, and a conversion at
// each end. This rewrite gives a row-level value a narrow type wherever that cannot change a
// result, and inserts a cast where another instruction needs it wide. A narrow bool may hold any
// byte.
#pragma once

#include <memory>

#include "program/program.hpp"

namespace serrate::detail::cpu {

constexpr bool is_narrow(DType dtype) { return size_of(dtype) < 4 && !is_float(dtype); }

// A Program that only the planner can read, or null if no value would be narrow.
std::unique_ptr<Program> with_narrow_lanes(const Program& program);

}  // namespace serrate::detail::cpu
