#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "serrate/export.hpp"

namespace serrate {

enum class Framework : std::uint8_t { cpu, cuda, opencl };

/// Names a device. Making one starts no driver.
struct Device {
  Framework framework = Framework::cpu;
  int index = 0;
  friend constexpr bool operator==(Device, Device) = default;
};

constexpr Device cpu() { return {}; }
constexpr Device cuda(int index = 0) { return {Framework::cuda, index}; }
constexpr Device opencl(int index = 0) { return {Framework::opencl, index}; }

/// "cpu", "cuda:0" or "opencl:0".
SERRATE_API std::string to_string(Device device);
/// The inverse of to_string. "cuda" means "cuda:0".
SERRATE_API Device device(std::string_view name);

/// Every usable device, the CPU first.
SERRATE_API std::vector<Device> devices();
/// A CUDA device if there is one, else an OpenCL GPU, else the CPU.
SERRATE_API Device best_device();

/// Waits for the work queued on a device.
SERRATE_API void synchronize(Device device);
/// Gives pooled memory back to the system.
SERRATE_API void empty_cache(Device device);

struct Stats {
  std::int64_t launches = 0;      ///< Kernel launches; one per fused step on the CPU.
  std::int64_t compilations = 0;  ///< Runs of a kernel compiler.
  std::int64_t transfers = 0;     ///< Copies to or from other devices.
  std::int64_t bytes_in_use = 0;
  std::int64_t bytes_peak = 0;
  std::int64_t bytes_cached = 0;
};
SERRATE_API Stats stats(Device device);
/// Restarts `bytes_peak` from the bytes now in use.
SERRATE_API void reset_peak(Device device);

/// While it lives, this thread's work on a CUDA stream's device goes on that stream. Handle 0 is
/// the legacy stream of every device, which is the default.
class SERRATE_API StreamScope {
 public:
  explicit StreamScope(std::uintptr_t handle);
  ~StreamScope();
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;

 private:
  std::uint64_t id_;
};

/// The most threads that one CPU op uses. No result depends on it.
SERRATE_API void set_num_threads(int count);
SERRATE_API int get_num_threads();
/// The instruction set of the CPU kernels in use: "baseline", "avx2", "avx512", "avx512_bf16" or
/// "amx".
SERRATE_API std::string_view cpu_isa();

}  // namespace serrate
