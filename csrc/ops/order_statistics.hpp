// Selection by rank, on which quantiles are built.
#pragma once

#include "ops/internal.hpp"

namespace serrate::detail {

struct Neighbours {
  Array lower;
  Array upper;
};

// The elements that a sort along `axes` would put at `ranks` and one place later. The last element
// is its own upper neighbour, and a NaN makes both NaN. They have size 1 on those axes, and the
// int64 ranks broadcast to that shape. `x` has a compute type, and there is no gradient.
Neighbours order_statistics(const Array& x, AxisSet axes, const Array& ranks);

}  // namespace serrate::detail
