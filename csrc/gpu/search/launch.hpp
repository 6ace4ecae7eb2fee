// Launches the search family (see kernels/search.h).
#pragma once

#include "gpu/runtime/runtime.hpp"
#include "program/search.hpp"

namespace serrate::detail::gpu {

Source search_source(DType dtype, const Target& target = {});
void run(Runtime& runtime, const SearchLaunch& launch);

}  // namespace serrate::detail::gpu
