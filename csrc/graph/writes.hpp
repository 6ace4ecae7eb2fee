// Writing in place, in a way that this thread's trace and tapes can follow.
#pragma once

#include <string_view>

#include "core/value.hpp"
#include "graph/primitive.hpp"

namespace serrate::detail {

// Throws ValueError if the value is read-only.
void check_writable(std::string_view op, const Value& value);

// Writes `source` into `target`. `source` must be newly computed, have the target's dtype and
// broadcast to its shape. Under a trace the shapes must be equal.
void overwrite(const ValuePtr& target, const ValuePtr& source);

// Runs a pointwise op with its first input as its output, which the others may overlap. It does
// nothing and returns false if the result must exist first: for a trace or a tape, or because it
// would not fit.
bool try_apply_in_place(const Primitive& op, const Inputs& inputs, const Attrs& attrs);

}  // namespace serrate::detail
