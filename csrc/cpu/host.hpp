// What the operating system lets this process use.
#pragma once

#include <cstdint>
#include <string>

namespace serrate::detail::cpu {

// "CPU" if the system does not say.
std::string processor_name();

// The smaller of the CPU affinity and the cgroup's quota, rounded up. At least 1.
int usable_cores();

// The size of a core's second-level cache, or a common one if the system does not say.
std::int64_t second_level_cache_bytes();

// The machine's memory and swap space, in bytes. No allocation above it can be filled.
std::int64_t total_memory();

// The smaller of the machine's memory and the cgroup's limit, in bytes.
std::int64_t usable_memory();

}  // namespace serrate::detail::cpu
