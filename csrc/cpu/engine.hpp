// The CPU engine's entry points. Nothing else in this folder is used from outside.
#pragma once

#include <vector>

#include "program/engine.hpp"
#include "serrate/frameworks.hpp"

namespace serrate::detail::cpu {

// The CPU's engine. Throws ValueError if SERRATE_CPU_ISA or SERRATE_NUM_THREADS makes no sense.
Engine& open();
std::vector<Hardware> hardware();

}  // namespace serrate::detail::cpu
