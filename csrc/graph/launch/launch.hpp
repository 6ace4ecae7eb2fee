// Runs one step of a recipe on its device's engine.
#pragma once

#include "graph/recipe.hpp"

namespace serrate::detail {

// Runs a step's Program. `values`, indexed by node, must hold real values for the step's loads and
// inferred specs for its members. The stored members are allocated and computed.
void launch_step(const Step& step, Values& values);

}  // namespace serrate::detail
