// Parses and prints device names, such as "cuda:0".
#include <array>
#include <charconv>

#include "core/message.hpp"

namespace serrate {
namespace {
constexpr std::array<std::string_view, 3> kFrameworkNames = {"cpu", "cuda", "opencl"};
}  // namespace

std::string to_string(Device device) {
  const std::string_view name = kFrameworkNames[static_cast<int>(device.framework)];
  return device == cpu() ? std::string(name) : detail::message(name, ':', device.index);
}

Device device(std::string_view name) {
  const std::size_t colon = name.find(':');
  int index = 0;
  bool valid = true;
  if (colon != std::string_view::npos) {
    const char* end = name.data() + name.size();
    const auto parsed = std::from_chars(name.data() + colon + 1, end, index);
    valid = parsed.ec == std::errc() && parsed.ptr == end && index >= 0;
  }
  for (std::size_t i = 0; valid && i < kFrameworkNames.size(); ++i) {
    const auto framework = static_cast<Framework>(i);
    if (name.substr(0, colon) == kFrameworkNames[i] &&
        (framework != Framework::cpu || index == 0)) {
      return {framework, index};
    }
  }
  detail::fail<ValueError>("device: expected 'cpu', 'cuda:N' or 'opencl:N', got '", name, "'.");
}

}  // namespace serrate
