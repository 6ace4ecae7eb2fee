// Settings that engines read: environment variables, and each thread's CPU thread count and CUDA
// stream.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace serrate::detail {

// An environment variable, or "" if it is not set.
std::string environment(const char* name);

// SERRATE_POISON=1: engines fill each new buffer with garbage, and check guard bytes around it.
bool poison_enabled();

// OpenMP ends the process if it cannot start a thread, so absurd counts must not reach it.
inline constexpr int kMaxThreads = 1024;

// How many CPU threads this thread's ops use, overriding set_num_threads. 0 means no override.
int& thread_override();

// A CUDA stream that this thread has chosen. A device uses the innermost chosen stream that belongs
// to it, or else the legacy default stream.
struct StreamChoice {
  std::uintptr_t handle = 0;
  std::optional<int> device;  // The driver's handle, once an engine has asked whose stream it is.
  std::uint64_t id = 0;
  StreamChoice* outer = nullptr;
};

// Null if there is none.
StreamChoice* innermost_stream();
// Returns an id for leave_stream. Coroutines may leave their streams in any order.
std::uint64_t enter_stream(std::uintptr_t handle);
void leave_stream(std::uint64_t id);

}  // namespace serrate::detail
