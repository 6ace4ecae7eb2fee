// The sort family, where the sorted values are wanted rather than their order.
#pragma once

#include "program/launch.hpp"

namespace serrate::detail::cpu {

void sort_values(const SortLaunch& launch);

}  // namespace serrate::detail::cpu
