#include "opencl/discovery.hpp"

#include <algorithm>
#include <map>
#include <sstream>
#include <utility>

#include "core/message.hpp"
#include "core/settings.hpp"

namespace serrate::detail::opencl_engine {
namespace {

template <class T>
std::int64_t number(DeviceHandle device, Query query) {
  return static_cast<std::int64_t>(ask<T>(loader().device_info, device, query));
}

std::string text(DeviceHandle device, Query query) {
  return ask_text(loader().device_info, device, query);
}

void check_usable(DeviceHandle device) {
  const auto require = [device](bool holds, const char* otherwise) {
    if (!holds) fail<DeviceUnavailableError>(text(device, kDeviceName), " ", otherwise);
  };
  require(number<Count>(device, kAvailable) != 0, "is not available");
  require(number<Count>(device, kHasCompiler) != 0, "has no compiler");
  require(number<Count>(device, kLittleEndian) != 0, "is big-endian");
  const std::string language = text(device, kLanguageVersion);
  require(!language.starts_with("OpenCL C 1.0") && !language.starts_with("OpenCL C 1.1"),
          "lacks OpenCL C 1.2");
}

// SERRATE_OPENCL_LIMITS, such as "group_size=3 float64=0", makes a device stand for a smaller one.
Limits lowered(Limits limits) {
  std::int64_t float64 = limits.float64 ? 1 : 0;
  const std::map<std::string, std::pair<std::int64_t*, std::int64_t>> with_least = {
      {"group_size", {&limits.group_size, 1}},
      {"kernel_group_size", {&limits.kernel_group_size, 1}},
      {"local_bytes", {&limits.local_bytes, 64}},
      {"allocation_bytes", {&limits.allocation_bytes, 1024}},
      {"parameter_bytes", {&limits.parameter_bytes, 1024}},
      {"float64", {&float64, 0}},
      {"nvidia", {&limits.nvidia, 0}}};
  std::istringstream words(environment("SERRATE_OPENCL_LIMITS"));
  for (std::string word; words >> word;) {
    std::istringstream parts(word);
    std::string name;
    std::int64_t value = 0;
    if (!(std::getline(parts, name, '=') >> value) || !parts.eof() || !with_least.contains(name)) {
      std::string names;
      for (const auto& entry : with_least) names += " " + entry.first;
      fail<DeviceUnavailableError>("SERRATE_OPENCL_LIMITS has '", word,
                                   "', which is not name=integer with one of these names:", names);
    }
    const auto [limit, least] = with_least.at(name);
    if (value < least) {
      fail<DeviceUnavailableError>("SERRATE_OPENCL_LIMITS has '", word, "', but the least is ",
                                   least);
    }
    *limit = std::min(*limit, value);
  }
  limits.float64 = float64 != 0;
  return limits;
}

Limits limits_of(DeviceHandle device) {
  const std::string extensions = text(device, kExtensions);
  const auto has = [&extensions](const char* name) {
    return extensions.find(name) != std::string::npos;
  };
  Limits limits = {.local_bytes = number<Flags>(device, kLocalMemory),
                   .allocation_bytes = number<Flags>(device, kMaxAllocation),
                   .parameter_bytes = number<Size>(device, kMaxParameters),
                   .float64 = has("cl_khr_fp64"),
                   .exact_division = (number<Flags>(device, kSingleConfig) & kExactDivision) != 0};
  if (has("cl_nv_compiler_options") && has("cl_nv_device_attribute_query")) {
    limits.nvidia = number<Count>(device, kCapability);
  }
  // A device may have more than three axes.
  const auto axes = ask<std::array<Size, 16>>(loader().device_info, device, kMaxItemSizes);
  std::copy_n(axes.begin(), limits.group_axes.size(), limits.group_axes.begin());
  limits.group_size = number<Size>(device, kMaxGroupSize);
  return lowered(limits);
}

FoundDevice inspect(PlatformHandle platform, DeviceHandle device) {
  check_usable(device);
  const std::int64_t type = number<Flags>(device, kDeviceType);
  const char* kind = (type & kCpuType) != 0 ? "cpu" : "accelerator";
  // A simulator claims every type, and must not pass for a GPU.
  if ((type & (kCpuType | kGpuType)) == kGpuType) kind = "gpu";
  const std::string name = text(device, kDeviceName);
  // Step by step: GCC 12 destroys a nested aggregate twice if a later member throws.
  FoundDevice found = {.platform = platform, .handle = device, .limits = limits_of(device)};
  found.hardware = {.name = name,
                    .kind = kind,
                    .memory = number<Flags>(device, kGlobalMemory),
                    .compute_units = static_cast<int>(number<Count>(device, kComputeUnits))};
  found.identity = message(ask_text(loader().platform_info, platform, kPlatformVersion), ", ", name,
                           ", driver ", text(device, kDriverVersion));
  return found;
}

std::vector<DeviceHandle> devices_of(PlatformHandle platform) {
  Count count = 0;
  const Status status = loader().devices(platform, kAllTypes, 0, nullptr, &count);
  if (status == kDeviceNotFound || (status == kSuccess && count == 0)) {
    fail<DeviceUnavailableError>("it has no device");
  }
  check(status, "list the devices");
  std::vector<DeviceHandle> devices(count);
  check(loader().devices(platform, kAllTypes, count, devices.data(), nullptr), "list the devices");
  return devices;
}

// One that is broken is left out, and hides no other.
void add_platform(PlatformHandle platform, Discovery& found) {
  std::string name = "A platform";
  const auto attempt = [&](auto step) {
    try {
      step();
    } catch (const Error& error) {
      found.left_out += message(" ", name, ": ", error.what(), ".");
    }
  };
  attempt([&] {
    name = ask_text(loader().platform_info, platform, kPlatformName);
    for (DeviceHandle device : devices_of(platform)) {
      attempt([&] { found.devices.push_back(inspect(platform, device)); });
    }
  });
}

Discovery look() {
  Count count = 0;
  if (loader().platforms(0, nullptr, &count) != kSuccess) count = 0;  // An error if there is none.
  std::vector<PlatformHandle> platforms(count);
  if (count > 0) check(loader().platforms(count, platforms.data(), nullptr), "list the platforms");
  Discovery found;
  for (PlatformHandle platform : platforms) add_platform(platform, found);
  std::ranges::stable_partition(
      found.devices, [](const FoundDevice& device) { return device.hardware.kind == "gpu"; });
  int index = 0;
  for (FoundDevice& device : found.devices) device.hardware.device = opencl(index++);
  return found;
}

}  // namespace

const Discovery& discover() {
  loader();  // Refuses in a forked child.
  static const Discovery& found = *new Discovery(look());
  return found;
}

}  // namespace serrate::detail::opencl_engine
