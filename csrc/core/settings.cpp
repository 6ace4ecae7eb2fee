// Reads the environment, and keeps each thread's stack of chosen CUDA streams.
#include "core/settings.hpp"

#include <atomic>
#include <cstdlib>
#include <utility>

#include "serrate/device.hpp"

namespace serrate {
namespace detail {
namespace {

// A linked list rather than a vector, because buffers freed during thread exit still read it, after
// a vector would have been destroyed.
thread_local StreamChoice* chosen_streams = nullptr;

}  // namespace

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

StreamChoice* innermost_stream() { return chosen_streams; }

std::uint64_t enter_stream(std::uintptr_t handle) {
  static std::atomic<std::uint64_t> last_id = 0;
  chosen_streams = new StreamChoice{.handle = handle, .id = ++last_id, .outer = chosen_streams};
  return chosen_streams->id;
}

void leave_stream(std::uint64_t id) {
  StreamChoice** link = &chosen_streams;
  while (*link != nullptr && (*link)->id != id) link = &(*link)->outer;
  if (*link != nullptr) delete std::exchange(*link, (*link)->outer);
}

}  // namespace detail

StreamScope::StreamScope(std::uintptr_t handle) : id_(detail::enter_stream(handle)) {}

StreamScope::~StreamScope() { detail::leave_stream(id_); }

}  // namespace serrate
