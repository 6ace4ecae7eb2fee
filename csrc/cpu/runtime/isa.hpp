// Picks the dispatch table for the host's instruction set, at run time.
#pragma once

#include "cpu/kernels.hpp"

namespace serrate::detail::cpu {

// The kernels of the widest instruction set that the host has and SERRATE_CPU_ISA allows. Throws
// ValueError if that setting names no instruction set.
const Kernels& kernels();

}  // namespace serrate::detail::cpu
