// The part of unique_all that needs the sorted elements, but not their order.
#pragma once

#include <array>

#include "serrate/array.hpp"

namespace serrate::detail {

// The values, then the counts.
std::array<Tensor, 2> unique_counts(const Tensor& x);

}  // namespace serrate::detail
