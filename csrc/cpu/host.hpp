// What the operating system lets this process use.
#pragma once

#include <cstdint>
#include <string>

namespace serrate::detail::cpu {

// "CPU" if the system does not say.
std::string processor_name();

// The smaller of the CPU affinity and the cgroup's quota, rounded up. At least 1. /proc and /sys
// are looked for under `root`, so that a test can supply its own.
int usable_cores(const std::string& root = "");

// Whether this process is a fork that has not started a program of its own.
bool is_fork() noexcept;

// The size of a core's second-level cache, or a common one if the system does not say.
std::int64_t second_level_cache_bytes();

// The smaller of the machine's memory and the cgroup's limit, in bytes.
std::int64_t usable_memory(const std::string& root = "");

std::int64_t swap_bytes();

}  // namespace serrate::detail::cpu
