// Finds devices and opens their engines. No other file of the core names a particular engine.
#include "cpu/engine.hpp"
#include "cuda/engine.hpp"
#include "opencl/engine.hpp"
#include "program/engine.hpp"
#include "serrate/error.hpp"
#include "serrate/frameworks.hpp"

namespace serrate {
namespace {

FrameworkInfo describe(const char* name, std::vector<Hardware> (*find_hardware)()) {
  try {
    return {.name = name, .available = true, .hardware = find_hardware()};
  } catch (const Error& error) {
    return {.name = name, .reason = error.what()};
  }
}

FrameworkInfo cuda_framework() { return describe("cuda", detail::cuda_engine::hardware); }
FrameworkInfo opencl_framework() { return describe("opencl", detail::opencl_engine::hardware); }

}  // namespace

detail::Engine& detail::engine_of(Device device) {
  switch (device.framework) {
    case Framework::cuda: return cuda_engine::open(device.index);
    case Framework::opencl: return opencl_engine::open(device.index);
    default: return cpu::open();
  }
}

std::vector<FrameworkInfo> frameworks() {
  return {describe("cpu", detail::cpu::hardware), cuda_framework(), opencl_framework()};
}

std::vector<Device> devices() {
  std::vector<Device> found;
  for (const FrameworkInfo& framework : frameworks()) {
    for (const Hardware& hardware : framework.hardware) found.push_back(hardware.device);
  }
  return found;
}

// OpenCL's drivers are slow to start, so they are asked only if CUDA has nothing.
Device best_device() {
  if (const FrameworkInfo first = cuda_framework(); first.available)
    return first.hardware[0].device;
  const FrameworkInfo other = opencl_framework();
  return other.available && other.hardware[0].kind == "gpu" ? opencl() : serrate::cpu();
}

void synchronize(Device device) {
  detail::Engine& engine = detail::engine_of(device);
  engine.synchronize();
  engine.raise_faults();
}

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
