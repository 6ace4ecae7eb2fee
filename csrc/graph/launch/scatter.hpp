// Fits values to the move family's scatter.
#pragma once

#include "core/value.hpp"
#include "program/launch.hpp"

namespace serrate::detail {

// Writes `from` to the rows of `to` that the ids name, counting along its axes from `axis` up to
// `end`. All are dense, and may overlap. `from` is a scalar, or broadcasts to the shape of `to`
// with that of the ids in place of those axes. A mask counts as one axis, on which `from` has one
// row. If this thread has a fault, it throws that and writes nothing.
void scatter_into(Value to, int axis, int end, Value ids, ScatterIds kind, const Value& from);

}  // namespace serrate::detail
