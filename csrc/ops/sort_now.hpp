// One launch of the sort family on real values, for the ops that are built on it.
#pragma once

#include <functional>

#include "ops/internal.hpp"
#include "program/launch.hpp"

namespace serrate::detail {

// Sorts along an axis of an array that has a compute type and is not empty. `ask` says what is
// wanted, by putting the result's memory in the launch. The result has the shape of `x`.
Value sort_now(const Array& x, int axis, bool descending, DType result_dtype,
               const std::function<void(SortLaunch&, Memory)>& ask);

}  // namespace serrate::detail
