// The limits of cgroups, read from made-up /proc and /sys folders.
#include "cpu/runtime/host.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "check.hpp"

namespace cpu = serrate::detail::cpu;
namespace fs = std::filesystem;

namespace {

using Limits = std::pair<int, std::int64_t>;  // Cores and bytes.

Limits limits_under(const std::string& groups, std::map<std::string, std::string> files) {
  const fs::path root = fs::temp_directory_path() / ("serrate-host-" + std::to_string(getpid()));
  files["../../../proc/self/cgroup"] = groups;
  for (const auto& [name, text] : files) {
    const fs::path path = (root / "sys/fs/cgroup" / name).lexically_normal();
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  }
  const Limits limits = {cpu::usable_cores(root), cpu::usable_memory(root)};
  fs::remove_all(root);
  return limits;
}

}  // namespace

int main() try {
  const Limits machine = limits_under("", {});
  const int two = std::min(machine.first, 2);

  check(limits_under("0::/a", {{"a/cpu.max", "max 100000"}, {"a/memory.max", "max"}}) == machine,
        "version 2 without limits");
  check(limits_under("0::/a", {{"a/cpu.max", "50000 100000"}, {"a/memory.max", "4096"}}) ==
            Limits(1, 4096),
        "version 2");
  check(limits_under("0::/", {{"cpu.max", "110000 100000"}}).first == two, "a quota rounds up");
  check(limits_under("0::/a/b", {{"a/b/cpu.max", "900 100"},
                                 {"a/cpu.max", "100 100"},
                                 {"a/b/memory.max", "8192"},
                                 {"memory.max", "4096"}}) == Limits(1, 4096),
        "an ancestor's limits hold too");

  const std::string groups = "5:cpuset:/c\n4:cpu,cpuacct:/a\n3:memory:/b";
  check(limits_under(groups, {{"cpu/a/cpu.cfs_quota_us", "100"},
                              {"cpu/a/cpu.cfs_period_us", "100"},
                              {"memory/b/memory.limit_in_bytes", "4096"}}) == Limits(1, 4096),
        "version 1");
  check(
      limits_under(groups, {{"cpu/a/cpu.cfs_quota_us", "-1"},
                            {"cpu/a/cpu.cfs_period_us", "100"},
                            {"memory/b/memory.limit_in_bytes", "9223372036854771712"}}) == machine,
      "version 1 without limits");
  return failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::printf("FAILED: %s\n", error.what());
  return 1;
}
