#include "opencl/engine.hpp"

#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "core/message.hpp"
#include "opencl/device_engine.hpp"

namespace serrate::detail::opencl_engine {
namespace {

constexpr int kMaxDevices = 64;

std::mutex opening;
std::array<std::atomic<Engine*>, kMaxDevices> engines = {};

const Discovery& some_devices() {
  const Discovery& found = discover();
  if (found.devices.empty()) {
    fail<DeviceUnavailableError>(
        "no OpenCL device was found. Install your GPU's OpenCL driver, or Debian's "
        "pocl-opencl-icd for the CPU.",
        found.left_out);
  }
  return found;
}

// A driver's threads must not still run kernels when its statics are destroyed.
void finish_all() {
  const auto finish = [] {
    for (Engine* engine : engines) {
      try {
        if (engine != nullptr) engine->synchronize();
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): nobody is left to tell.
      }
    }
  };
  // This thread's thread_local objects are gone by now, and Oclgrind uses one in every call.
  if (!is_forked_child()) std::thread(finish).join();
}

}  // namespace

Engine& open(int index) {
  if (index >= 0 && index < kMaxDevices && !is_forked_child()) {
    if (Engine* engine = engines[index]) return *engine;
  }
  try {
    const Discovery& found = some_devices();
    if (index < 0 || index >= std::min<std::int64_t>(std::ssize(found.devices), kMaxDevices)) {
      fail<DeviceUnavailableError>("the number of OpenCL devices is ", found.devices.size(),
                                   "; `python -m serrate` lists them.", found.left_out);
    }
    const std::scoped_lock lock(opening);
    if (engines[index] == nullptr) {
      engines[index] = new DeviceEngine(found.devices[index]);
      std::atexit(finish_all);
    }
    return *engines[index];
  } catch (const Error& error) {
    fail<DeviceUnavailableError>(opencl(index), " is not available: ", error.what());
  }
}

std::vector<Hardware> hardware() {
  std::vector<Hardware> all;
  for (const FoundDevice& device : some_devices().devices) all.push_back(device.hardware);
  return all;
}

}  // namespace serrate::detail::opencl_engine
