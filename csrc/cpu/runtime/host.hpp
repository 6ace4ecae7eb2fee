// What the operating system lets this process use.
#pragma once

#include <cstdint>
#include <string>

namespace serrate::detail::cpu {

// "CPU" if the system does not say.
std::string processor_name();

bool is_amd_processor();

// The smaller of the CPU affinity and the cgroup's quota, rounded up. At least 1. /proc and /sys
// are looked for under `root`, so that a test can supply its own.
int usable_cores(const std::string& root = "");

// Resets the calling worker's affinity to all usable cores, if another copy of libgomp narrowed it.
void regain_cores();

// Whether the process began with this thread. In a fork, it is the one that called fork.
bool is_first_thread();

// Whether this process is a fork that has not started a program of its own.
bool is_fork() noexcept;

// The size of a core's L2 cache, or a typical one if the system does not say.
std::int64_t l2_cache_bytes();

// The smaller of the machine's memory and the cgroup's limit, in bytes.
std::int64_t usable_memory(const std::string& root = "");

std::int64_t swap_bytes();

}  // namespace serrate::detail::cpu
