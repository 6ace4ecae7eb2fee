// Runs a product and its epilogue as one launch of the matmul family.
#pragma once

#include "graph/launch/matmul.hpp"
#include "graph/recipe.hpp"

namespace serrate::detail {

// Like launch_step, but it leaves the step's views to the caller. Returns false, having done
// nothing, if the step's parts should run apart at these sizes.
bool launch_with_epilogue(const Graph& graph, const Step& step, Values& values);

}  // namespace serrate::detail
