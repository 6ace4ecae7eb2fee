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

struct FoundDevice {
  int handle = 0;
  int architecture = 0;
  Hardware hardware;
};

// Opens no context, so listing the devices takes none of their memory.
FoundDevice inspect(int index) {
  const Driver& api = driver();
  if (index < 0 || index >= std::min(api.devices, kMaxDevices)) {
    fail<DeviceUnavailableError>("the number of CUDA devices is ", api.devices,
                                 "; `python -m serrate` lists them.");
  }
  int handle = 0;
  check(api.device_get(&handle, index), "find the device");
  if (attribute(handle, kMemoryPoolsSupported) == 0) {
    fail<DeviceUnavailableError>("the device has no stream-ordered memory pools");
  }
  const int capability =
      10 * attribute(handle, kComputeCapabilityMajor) + attribute(handle, kComputeCapabilityMinor);
  const int architecture = compiler().architecture_for(capability);
  if (architecture == 0) {
    fail<DeviceUnavailableError>("NVRTC ", compiler().major_version(), " cannot compile for sm_",
                                 capability);
  }
  std::array<char, 256> name = {};
  check(api.device_name(name.data(), name.size() - 1, handle), "query the device");
  std::size_t memory = 0;
  check(api.device_memory(&memory, handle), "measure the device's memory");
  return {handle,
          architecture,
          {name.data(), "gpu", static_cast<std::int64_t>(memory),
           attribute(handle, kMultiprocessors), cuda(index)}};
}

}  // namespace

Engine& open(int index) {
  Registry& shared = registry();
  if (index >= 0 && index < kMaxDevices && !is_forked_child()) {
    if (Engine* engine = shared.engines[index]) return *engine;
  }
  try {
    const FoundDevice found = inspect(index);
    const Compiler& nvrtc = compiler();
    const std::scoped_lock lock(shared.mutex);
    if (shared.engines[index] == nullptr) {
      shared.engines[index] = new DeviceEngine(index, found.handle, nvrtc, found.architecture);
    }
    return *shared.engines[index];
  } catch (const Error& error) {
    fail<DeviceUnavailableError>(cuda(index), " is not available: ", error.what());
  }
}

std::vector<Hardware> hardware() {
  std::vector<Hardware> found;
  std::string reason = "the driver has no GPU";
  for (int index = 0; index < driver().devices; ++index) {
    try {
      found.push_back(inspect(index).hardware);
    } catch (const Error& error) {
      reason = error.what();
    }
  }
  if (found.empty()) fail<DeviceUnavailableError>(reason);
  return found;
}

void set_nvrtc_locator(std::function<std::string()> locate) {
  const std::scoped_lock lock(registry().mutex);
  std::swap(registry().locate, locate);
}

}  // namespace serrate::detail::cuda_engine
