// What the gradient rule of `nearest` needs.
#pragma once

#include "serrate/array.hpp"

namespace serrate::detail {

// The ids that gather the rows of `b` which `nearest` chose. A missing neighbour's is -1.
Array neighbour_ids(const Array& b, const Array& indices);

}  // namespace serrate::detail
