// Ops that compute nothing. They say how a gradient flows, or what a trace relies on, and lowering
// removes them, so they never stop fusion.
#pragma once

#include <cstdint>
#include <span>

#include "core/value.hpp"
#include "graph/attrs.hpp"

namespace serrate::detail {

// The same array under a new identity, which a tape can follow apart from the old.
ValuePtr alias(const ValuePtr& x);
ValuePtr stop_gradient(const ValuePtr& x);

// A region is a call of something larger than an op, such as a module. `owner` is a scalar whose
// buffer stands for that thing. The returned token links the region's results to its inputs.
ValuePtr open_region(const ValuePtr& owner, std::span<const ValuePtr> inputs);
ValuePtr region_result(const ValuePtr& result, const ValuePtr& token, std::int64_t index);
// For the inputs and results of a region that has its own backward pass. No gradient enters its
// ops, so one that reaches a result came through a closure, and raises TraceError.
ValuePtr enter_region(const ValuePtr& x);
ValuePtr leave_region(const ValuePtr& x);

// Under a trace, makes calls in which these two sizes differ trace again. It fixes neither size.
void guard_same_size(const ValuePtr& a, int axis_of_a, const ValuePtr& b, int axis_of_b);

// Stands for the kResult of `tuple` with these attributes, and has its gradient, but reads the
// dense values that an earlier run saved. So a trace need not compute the tuple.
ValuePtr saved_result(const ValuePtr& tuple, const Attrs& attrs, const ValuePtr& saved);

}  // namespace serrate::detail
