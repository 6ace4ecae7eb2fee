// Finds NVRTC and the devices.
#include "cuda/engine.hpp"

#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "core/message.hpp"
#include "core/settings.hpp"
#include "cuda/device_engine.hpp"

namespace serrate::detail::cuda_engine {
namespace {

constexpr int kMaxDevices = 64;

struct Registry {
  std::mutex mutex;  // Guards all but reads of `engines`.
  std::function<std::string()> locate;
  std::optional<Compiler> compiler;
  std::array<std::atomic<Engine*>, kMaxDevices> engines = {};
};

// Never destroyed: buffers can outlive statics, and the locator may hold a Python object.
Registry& registry() {
  static Registry& instance = *new Registry;
  return instance;
}

std::vector<std::string> nvrtc_candidates(const std::function<std::string()>& locate) {
  if (std::string path = environment("SERRATE_NVRTC"); !path.empty()) return {path};
  std::vector<std::string> names = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"};
  if (std::string path = locate ? locate() : ""; !path.empty()) names.insert(names.begin(), path);
  return names;
}

Compiler first_usable(const std::vector<std::string>& candidates) {
  const int newest = driver().major_version;
  std::string reasons;
  for (const std::string& candidate : candidates) {
    try {
      Compiler compiler(candidate);
      if (compiler.major_version() <= newest) return compiler;
      reasons += message("\n  ", candidate, " is for CUDA ", compiler.major_version(),
                         ", and the driver runs only CUDA ", newest);
    } catch (const DeviceUnavailableError& error) {
      reasons += message("\n  ", error.what());
    }
  }
  fail<DeviceUnavailableError>("NVRTC, which compiles the CUDA kernels, was not found. Install ",
                               "serrate[cuda", newest, "], or set SERRATE_NVRTC to its path.",
                               reasons);
}

// A failure is not remembered, so NVRTC can be installed while the process runs.
const Compiler& compiler() {
  Registry& shared = registry();
  std::unique_lock lock(shared.mutex);
  if (shared.compiler) return *shared.compiler;
  const auto locate = shared.locate;
  lock.unlock();
  const Compiler found = first_usable(nvrtc_candidates(locate));
  lock.lock();
  if (!shared.compiler) shared.compiler = found;
  return *shared.compiler;
}

struct Hardware {
  int device = 0;
  int architecture = 0;
};

// Opens no context, so listing the devices takes none of their memory.
Hardware inspect(int index) {
  const Driver& api = driver();
  if (index < 0 || index >= std::min(api.devices, kMaxDevices)) {
    fail<DeviceUnavailableError>("the number of CUDA devices is ", api.devices);
  }
  Hardware hardware;
  check(api.device_get(&hardware.device, index), "find the device");
  const auto attribute = [&](int which) {
    int value = 0;
    check(api.device_attribute(&value, which, hardware.device), "query the device");
    return value;
  };
  if (attribute(kMemoryPoolsSupported) == 0) {
    fail<DeviceUnavailableError>("the device has no stream-ordered memory pools");
  }
  const int capability =
      10 * attribute(kComputeCapabilityMajor) + attribute(kComputeCapabilityMinor);
  hardware.architecture = compiler().architecture_for(capability);
  if (hardware.architecture == 0) {
    fail<DeviceUnavailableError>("NVRTC ", compiler().major_version(), " cannot compile for sm_",
                                 capability);
  }
  return hardware;
}

}  // namespace

Engine& open(int index) {
  Registry& shared = registry();
  if (index >= 0 && index < kMaxDevices && !is_forked_child()) {
    if (Engine* engine = shared.engines[index]) return *engine;
  }
  try {
    const auto [device, architecture] = inspect(index);
    const Compiler& nvrtc = compiler();
    const std::scoped_lock lock(shared.mutex);
    if (shared.engines[index] == nullptr) {
      shared.engines[index] = new DeviceEngine(index, device, nvrtc, architecture);
    }
    return *shared.engines[index];
  } catch (const Error& error) {
    fail<DeviceUnavailableError>(cuda(index), " is not available: ", error.what());
  }
}

int device_count() {
  int count = 0;
  try {
    for (; count < driver().devices; ++count) inspect(count);
    return count;
  } catch (const std::exception&) {
    return count;  // `open` gives the reason.
  }
}

void set_nvrtc_locator(std::function<std::string()> locate) {
  const std::scoped_lock lock(registry().mutex);
  std::swap(registry().locate, locate);
}

}  // namespace serrate::detail::cuda_engine
