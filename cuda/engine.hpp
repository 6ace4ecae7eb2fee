// The CUDA engine's entry points. Nothing here touches the driver before it is called.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "program/engine.hpp"
#include "serrate/frameworks.hpp"

namespace serrate::detail::cuda_engine {

// The engine of one GPU. Throws DeviceUnavailableError with the reason, also in a child that was
// forked after the driver was opened.
Engine& open(int index);

// The GPUs that `open` can serve. Throws DeviceUnavailableError if there is none.
std::vector<Hardware> hardware();

// `locate` gives the path of the NVRTC library, or "". It is asked on first need, after
// SERRATE_NVRTC and before the system's search path, and runs under none of our locks.
void set_nvrtc_locator(std::function<std::string()> locate);

}  // namespace serrate::detail::cuda_engine
