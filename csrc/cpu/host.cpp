#include "cpu/host.hpp"

#include <unistd.h>

#if defined(__linux__)
#include <sched.h>
#include <sys/sysinfo.h>
#endif

#include <algorithm>
#include <array>
#include <fstream>
#include <new>
#include <sstream>
#include <string>
#include <vector>

namespace serrate::detail::cpu {
namespace {

// The folders of this process's cgroup and of its ancestors, all of whose limits apply. In a
// container only some of them exist. Lines of /proc/self/cgroup are "id:controllers:path", where
// version 2 leaves the controllers empty.
std::vector<std::string> cgroup_folders(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (getline(groups, id, ':') && getline(groups, controllers, ':') && getline(groups, path)) {
    const bool listed = ("," + controllers + ",").find("," + controller + ",") != std::string::npos;
    if (!listed && !controllers.empty()) continue;
    const std::string top = root + "/sys/fs/cgroup/" + (listed ? controller : "");
    path += '/';
    for (auto end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
      folders.push_back(top + path.substr(0, end + 1));
    }
  }
  return folders;
}

// The numbers that a file starts with. A missing file, or "max" for no limit, gives zeros.
std::array<std::int64_t, 2> numbers_in(const std::string& path) {
  std::array<std::int64_t, 2> numbers{};
  std::ifstream(path) >> numbers[0] >> numbers[1];
  return numbers;
}

std::int64_t allowed_cores() {
#if defined(__linux__)
  std::array<cpu_set_t, 8> sets{};  // One set holds only 1,024 CPUs.
  if (sched_getaffinity(0, sizeof sets, sets.data()) == 0) {
    return CPU_COUNT_S(sizeof sets, sets.data());
  }
#endif
  return sysconf(_SC_NPROCESSORS_ONLN);
}

}  // namespace

std::string processor_name() {
  std::ifstream facts("/proc/cpuinfo");
  for (std::string line; getline(facts, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

int usable_cores(const std::string& root) {
  std::int64_t cores = allowed_cores();
  const auto limit = [&cores](std::int64_t quota, std::int64_t period) {
    if (quota > 0 && period > 0) cores = std::min(cores, (quota + period - 1) / period);
  };
  for (const std::string& folder : cgroup_folders(root, "cpu")) {
    const auto [quota, period] = numbers_in(folder + "cpu.max");
    limit(quota, period);
    limit(numbers_in(folder + "cpu.cfs_quota_us")[0], numbers_in(folder + "cpu.cfs_period_us")[0]);
  }
  return static_cast<int>(std::max<std::int64_t>(cores, 1));
}

bool is_fork() noexcept {
  constexpr unsigned kForkedWithoutExec = 0x40;  // Linux's PF_FORKNOEXEC.
  try {
    std::string line;
    getline(std::ifstream("/proc/self/stat"), line, '\0');
    // The flags are the seventh field after the program's name, which may hold any character.
    std::istringstream fields(line.substr(line.rfind(')') + 1));
    std::string skipped;
    for (int field = 0; field < 6; ++field) fields >> skipped;
    unsigned flags = 0;
    fields >> flags;
    return (flags & kForkedWithoutExec) != 0;
  } catch (const std::bad_alloc&) {
    return true;  // The safe answer: a fork runs on one thread.
  }
}

std::int64_t second_level_cache_bytes() {
#if defined(_SC_LEVEL2_CACHE_SIZE)
  if (const std::int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) return bytes;
#endif
  return 512 << 10;
}

std::int64_t swap_bytes() {
#if defined(__linux__)
  struct sysinfo machine{};
  if (sysinfo(&machine) == 0) {
    return static_cast<std::int64_t>(machine.totalswap * machine.mem_unit);
  }
#endif
  return 0;
}

std::int64_t usable_memory(const std::string& root) {
  std::int64_t bytes = std::int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  for (const std::string& folder : cgroup_folders(root, "memory")) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      const std::int64_t limit = numbers_in(folder + file)[0];
      if (limit > 0) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

}  // namespace serrate::detail::cpu
