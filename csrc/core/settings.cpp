#include "core/settings.hpp"

#include <cstdlib>
#include <utility>

#include "serrate/device.hpp"

namespace serrate {
namespace detail {

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool poison_enabled() {
  static const bool enabled = environment("SERRATE_POISON") == "1";
  return enabled;
}

int& thread_override() {
  thread_local int count = 0;
  return count;
}

std::uintptr_t& current_stream() {
  thread_local std::uintptr_t stream = 0;
  return stream;
}

}  // namespace detail

StreamScope::StreamScope(std::uintptr_t handle)
    : previous_(std::exchange(detail::current_stream(), handle)) {}

StreamScope::~StreamScope() { detail::current_stream() = previous_; }

}  // namespace serrate
