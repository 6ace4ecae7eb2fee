#pragma once

#include <cstdint>
#include <string>

namespace serrate::detail {

// An environment variable, or "" if it is not set.
std::string environment(const char* name);

// SERRATE_POISON=1: engines fill each new buffer with garbage, and check guard bytes around it.
bool poison_enabled();

// OpenMP ends the process if it cannot start a thread, so absurd counts must not reach it.
inline constexpr int kMaxThreads = 1024;

// How many CPU threads this thread's ops use, in place of set_num_threads; 0 for no such choice.
int& thread_override();

// This thread's CUDA stream; 0 is the legacy stream.
std::uintptr_t& current_stream();

}  // namespace serrate::detail
