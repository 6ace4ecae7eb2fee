// Detects the CPU's features, and fills the dispatch table on first use.
#include "cpu/runtime/isa.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "core/message.hpp"
#include "core/settings.hpp"
#include "serrate/device.hpp"

namespace serrate::detail::cpu {

namespace baseline {
void install(Kernels& kernels);
}
namespace avx2 {
void install(Kernels& kernels);
}
namespace avx512 {
void install(Kernels& kernels);
}

namespace {

// From narrowest to widest. A set's level is its index here.
constexpr std::array<std::string_view, 3> kNames = {"baseline", "avx2", "avx512"};

#if defined(__x86_64__)

constexpr std::array kInstallers = {baseline::install, avx2::install, avx512::install};

// Older compilers' __builtin_cpu_supports does not know this one.
bool has_f16c() {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
}

int host_level() {
  __builtin_cpu_init();  // A static initializer may get here before the compiler's own has run.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi2") && has_f16c();
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  if (!has_avx2) return 0;
  return has_avx512 ? 2 : 1;
}

#else

constexpr std::array kInstallers = {baseline::install};

int host_level() { return 0; }

#endif

int choose_level() {
  const std::string cap = environment("SERRATE_CPU_ISA");
  if (cap.empty()) return host_level();
  const auto* named = std::ranges::find(kNames, cap);
  if (named == kNames.end()) {
    fail<ValueError>("SERRATE_CPU_ISA must be baseline, avx2 or avx512, not '", cap, "'");
  }
  return std::min(static_cast<int>(named - kNames.begin()), host_level());
}

struct Choice {
  Choice() { kInstallers[level](kernels); }

  int level = choose_level();
  Kernels kernels{};
};

const Choice& choice() {
  static const Choice chosen;
  return chosen;
}

}  // namespace

const Kernels& kernels() { return choice().kernels; }

}  // namespace serrate::detail::cpu

std::string_view serrate::cpu_isa() { return detail::cpu::kNames[detail::cpu::choice().level]; }
