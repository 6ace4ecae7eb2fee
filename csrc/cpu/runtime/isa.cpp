// Detects the CPU's features, and fills the dispatch table on first use.
#include "cpu/runtime/isa.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include "core/message.hpp"
#include "core/settings.hpp"
#include "serrate/device.hpp"

namespace serrate::detail::cpu {

namespace baseline {
void install(Kernels& kernels);
}  // namespace baseline
namespace avx2 {
void install(Kernels& kernels);
}  // namespace avx2
namespace avx512 {
void install(Kernels& kernels);
void install_bf16(Kernels& kernels);
void install_amx(Kernels& kernels);
}  // namespace avx512

namespace {

// From narrowest to widest.
constexpr std::array<std::string_view, 5> kNames = {"baseline", "avx2", "avx512", "avx512_bf16",
                                                    "amx"};
enum class Isa : std::uint8_t { baseline, avx2, avx512, avx512_bf16, amx };

#if defined(__x86_64__)

void install(Isa isa, Kernels& kernels) {
  if (isa == Isa::baseline) return baseline::install(kernels);
  if (isa == Isa::avx2) return avx2::install(kernels);
  avx512::install(kernels);
  if (isa == Isa::avx512_bf16) avx512::install_bf16(kernels);
  if (isa == Isa::amx) avx512::install_amx(kernels);
}

// For the features that older compilers' __builtin_cpu_supports does not know.
struct Cpuid {
  // All zeros if the CPU has no such leaf.
  Cpuid(unsigned leaf, unsigned subleaf) {
    __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  }

  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

bool has_avx512_bf16() { return Cpuid(7, 0).eax >= 1 && (Cpuid(7, 1).eax & bit_AVX512BF16) != 0; }

// Whether the CPU has AMX, and the operating system saves its registers.
bool has_amx() {
  constexpr unsigned kBf16AndTile = 1U << 22 | 1U << 24;
  constexpr unsigned kTileState = 1U << 17 | 1U << 18;
  unsigned xcr0 = 0;
  asm volatile("xgetbv" : "=a"(xcr0) : "c"(0) : "edx");
  return (Cpuid(7, 0).edx & kBf16AndTile) == kBf16AndTile && (xcr0 & kTileState) == kTileState;
}

// Linux grants this to all threads of the process, and to its forks. It refuses if one of them has
// a signal stack that is too small for the tile registers.
bool request_amx() {
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM, which older headers lack.
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

Isa widest_isa(Isa cap) {
  __builtin_cpu_init();  // A static initializer may get here before the compiler's own has run.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi2") && (Cpuid(1, 0).ecx & bit_F16C) != 0;
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  if (!has_avx2) return Isa::baseline;
  if (!has_avx512) return std::min(cap, Isa::avx2);
  if (cap == Isa::amx && has_amx() && request_amx()) return Isa::amx;
  // Intel's AVX-512 BF16 is slower than widening, so there it must be asked for by name.
  const bool wants_bf16 = cap == Isa::avx512_bf16 || __builtin_cpu_is("amd");
  return std::min(cap, wants_bf16 && has_avx512_bf16() ? Isa::avx512_bf16 : Isa::avx512);
}

#else

void install(Isa /*isa*/, Kernels& kernels) { baseline::install(kernels); }

Isa widest_isa(Isa /*cap*/) { return Isa::baseline; }

#endif

Isa choose_isa() {
  const std::string cap = environment("SERRATE_CPU_ISA");
  if (cap.empty()) return widest_isa(Isa::amx);
  const auto* named = std::ranges::find(kNames, cap);
  if (named == kNames.end()) {
    fail<ValueError>("SERRATE_CPU_ISA must be baseline, avx2, avx512, avx512_bf16 or amx, not '",
                     cap, "'");
  }
  return widest_isa(static_cast<Isa>(named - kNames.begin()));
}

struct Choice {
  Choice() { install(isa, kernels); }

  Isa isa = choose_isa();
  Kernels kernels{};
};

const Choice& choice() {
  static const Choice chosen;
  return chosen;
}

}  // namespace

const Kernels& kernels() { return choice().kernels; }

}  // namespace serrate::detail::cpu

std::string_view serrate::cpu_isa() {
  return detail::cpu::kNames[static_cast<int>(detail::cpu::choice().isa)];
}
