#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "serrate/device.hpp"
#include "serrate/export.hpp"

namespace serrate {

/// A usable device.
struct Hardware {
  std::string name;
  std::string kind;         ///< "cpu", "gpu" or "accelerator".
  std::int64_t memory = 0;  ///< In bytes.
  int compute_units = 0;    ///< Cores, or multiprocessors.
  Device device;
};

struct FrameworkInfo {
  std::string name;  ///< "cpu", "cuda" or "opencl".
  bool available = false;
  std::string reason;  ///< Why it is not available, and what to do. Empty if it is.
  std::vector<Hardware> hardware;
};

/// What this machine has of the CPU, CUDA and OpenCL, in that order. It starts their drivers.
SERRATE_API std::vector<FrameworkInfo> frameworks();

}  // namespace serrate
