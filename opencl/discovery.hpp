// Which OpenCL devices this machine has, and what each can do.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "opencl/loader.hpp"
#include "serrate/frameworks.hpp"

namespace serrate::detail::opencl_engine {

struct Limits {
  std::int64_t group_size = 1;                 // A kernel's own limit may be lower.
  std::int64_t kernel_group_size = INT64_MAX;  // Caps that, to stand for a smaller device.
  std::array<std::int64_t, 3> group_axes = {1, 1, 1};
  std::int64_t local_bytes = 0;
  std::int64_t allocation_bytes = 0;
  std::int64_t parameter_bytes = 0;
  bool float64 = false;
  bool exact_division = false;  // Whether float32 division and sqrt can be correctly rounded.
  // The compute capability's major number if its compiler is NVIDIA's, which takes inline PTX.
  std::int64_t nvidia = 0;
};

struct FoundDevice {
  PlatformHandle platform = nullptr;
  DeviceHandle handle = nullptr;
  Hardware hardware;
  Limits limits;
  std::string identity;  // The platform, device and driver, with their versions.
};

struct Discovery {
  std::vector<FoundDevice> devices;  // GPUs first, otherwise in the loader's order.
  std::string left_out;              // A sentence on each platform or device that cannot be used.
};

// Looks once, and opens no context. Throws DeviceUnavailableError as `loader` does.
const Discovery& discover();

}  // namespace serrate::detail::opencl_engine
