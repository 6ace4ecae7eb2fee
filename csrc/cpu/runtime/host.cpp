// Reads core counts, cache sizes and memory limits from the kernel, cgroups and OpenMP.
#include "cpu/runtime/host.hpp"

#include <unistd.h>

#if defined(__linux__)
#include <dlfcn.h>
#include <link.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#endif

#include <algorithm>
#include <array>
#include <fstream>
#include <new>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "cpu/runtime/openmp.hpp"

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

#if defined(__linux__)
struct CoreSet {
  int count() const { return CPU_COUNT_S(sizeof sets, sets.data()); }

  std::array<cpu_set_t, 8> sets{};  // One set holds only 1,024 CPUs.
};

void add_places_of(const std::string& runtime, CoreSet& cores) {
  void* library = dlopen(runtime.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return;
  const auto places = reinterpret_cast<int (*)()>(dlsym(library, "omp_get_num_places"));
  const auto size = reinterpret_cast<int (*)(int)>(dlsym(library, "omp_get_place_num_procs"));
  const auto list = reinterpret_cast<void (*)(int, int*)>(dlsym(library, "omp_get_place_proc_ids"));
  for (int place = 0; places != nullptr && place < places(); ++place) {
    std::vector<int> ids(size(place));
    list(place, ids.data());
    for (const int id : ids) CPU_SET_S(id, sizeof cores.sets, cores.sets.data());
  }
  dlclose(library);
}

// Under OMP_PROC_BIND or OMP_PLACES, libgomp pins the thread that loads it. Wheels bundle their own
// copies of libgomp, and each copy after the first mistakes that one OpenMP place for the whole
// machine. This is the union of all copies' OpenMP places, which lies within the process's original
// affinity.
CoreSet cores_in_places() noexcept try {
  CoreSet cores;
  if (omp_get_num_places() == 0) return cores;
  std::vector<std::string> runtimes;
  const auto note = [](dl_phdr_info* library, std::size_t, void* found) {
    if (std::string_view(library->dlpi_name).find("/libgomp") != std::string_view::npos) {
      static_cast<std::vector<std::string>*>(found)->emplace_back(library->dlpi_name);
    }
    return 0;
  };
  dl_iterate_phdr(note, &runtimes);
  for (const std::string& runtime : runtimes) add_places_of(runtime, cores);
  return cores;
} catch (const std::bad_alloc&) {
  return {};
}

const CoreSet kCoresInPlaces = cores_in_places();
#endif

// OpenMP remembers how large the affinity was before it pinned this thread.
std::int64_t allowed_cores() {
#if defined(__linux__)
  return std::max(omp_get_num_procs(), kCoresInPlaces.count());
#else
  return omp_get_num_procs();
#endif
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

void regain_cores() {
#if defined(__linux__)
  const int cores = kCoresInPlaces.count();
  if (cores > 0 && cores > omp_get_num_procs()) {
    sched_setaffinity(0, sizeof kCoresInPlaces.sets, kCoresInPlaces.sets.data());
  }
#endif
}

bool is_first_thread() {
#if defined(__linux__)
  return syscall(SYS_gettid) == getpid();
#else
  return false;
#endif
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
    return true;  // The safe answer: a fork never waits for its parent's threads.
  }
}

bool is_amd_processor() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

std::int64_t l2_cache_bytes() {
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
