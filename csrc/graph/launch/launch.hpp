#pragma once

#include "graph/recipe.hpp"

namespace serrate::detail {

// Runs a step's Program. `values` has real loads and inferred members; the stored members become
// real.
void launch_step(const Step& step, Values& values);

}  // namespace serrate::detail
