// The mask of attention's dropout.
#pragma once

#include "ops/attention/formula.hpp"
#include "ops/random.hpp"

namespace serrate::detail {

// 0 for a pair that is dropped, and otherwise the rate's scale. The pair has a seed.
Array dropout_factor(const Pair& pair, const DropoutRate& rate);

}  // namespace serrate::detail
