// The order in which a step walks the axes of its domain, and in which it stores its results.
//
// It is the order of its operands in memory, as in NumPy and PyTorch. So a step on a transposed
// Tensor costs what it would on the Tensor itself, and gives a transposed result.
#pragma once

#include "graph/launch/launch.hpp"

namespace serrate::detail {

using AxisOrder = SmallVector<int, 6>;  // Outermost first.

// The axes of a size other than 1, by falling stride.
AxisOrder long_axes_in_memory(const Value& value);

// The order on which all full-size operands agree. Empty for row-major, which is also the answer
// if they disagree, or if the step's results depend on that order by more than rounding.
AxisOrder memory_order(const Step& step, const Values& values);

// The dense strides of a value at this extent of a domain whose axes are stored in this order.
Dims strides_in_order(const Dims& shape, const AxisOrder& order, Extent extent, AxisSet reduced);

}  // namespace serrate::detail
