// Writing in place, in a way that this thread's trace and tapes can follow.
#pragma once

#include <string_view>

#include "core/value.hpp"

namespace serrate::detail {

// Throws ValueError if the value is read-only.
void check_writable(std::string_view op, const Value& value);

// Writes `source` into `target`. `source` must be newly computed, have the target's dtype and
// broadcast to its shape. Under a trace the shapes must be equal.
void overwrite(const ValuePtr& target, const ValuePtr& source);

}  // namespace serrate::detail
