// The OpenCL engine's entry points. Nothing here touches the loader before it is called.
#pragma once

#include <vector>

#include "program/engine.hpp"
#include "serrate/frameworks.hpp"

namespace serrate::detail::opencl_engine {

// Both throw DeviceUnavailableError with the reason, also in a child that was forked after the
// loader was opened.
Engine& open(int index);
std::vector<Hardware> hardware();

}  // namespace serrate::detail::opencl_engine
