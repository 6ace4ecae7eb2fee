#pragma once

#include "program/engine.hpp"

namespace serrate::detail::cpu {

// The CPU's engine. Throws ValueError if SERRATE_CPU_ISA or SERRATE_NUM_THREADS makes no sense.
Engine& open();

}  // namespace serrate::detail::cpu
