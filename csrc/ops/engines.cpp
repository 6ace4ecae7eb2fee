// The one file that names the engines.
#include "core/message.hpp"
#include "cpu/engine.hpp"
#include "cuda/engine.hpp"
#include "program/engine.hpp"

namespace serrate {

detail::Engine& detail::engine_of(Device device) {
  switch (device.framework) {
    case Framework::cpu: return cpu::open();
    case Framework::cuda: return cuda_engine::open(device.index);
    default: fail<DeviceUnavailableError>(device, " is unavailable: serrate has no OpenCL engine.");
  }
}

std::vector<Device> devices() {
  std::vector<Device> found = {cpu()};
  for (int index = 0; index < detail::cuda_engine::device_count(); ++index) {
    found.push_back(cuda(index));
  }
  return found;
}

Device best_device() { return detail::cuda_engine::device_count() > 0 ? cuda() : cpu(); }

void synchronize(Device device) { detail::engine_of(device).synchronize(); }

void empty_cache(Device device) { detail::engine_of(device).empty_cache(); }

Stats stats(Device device) {
  detail::Engine& engine = detail::engine_of(device);
  const detail::Counters& counters = engine.counters;
  return {counters.launches,     counters.compilations, counters.transfers,
          counters.bytes_in_use, counters.bytes_peak,   engine.bytes_cached()};
}

void reset_peak(Device device) {
  detail::Counters& counters = detail::engine_of(device).counters;
  counters.bytes_peak = counters.bytes_in_use.load();
}

}  // namespace serrate
