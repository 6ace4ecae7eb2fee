// The scheduling of a Program's instructions into passes.
#pragma once

#include "program/program.hpp"

namespace serrate::detail {

// Puts each instruction and store in the first pass that can hold it.
void sort_into_passes(Program& program);

}  // namespace serrate::detail
