// Compiles the cases with NVRTC, which needs no GPU. SERRATE_NVRTC names the library; without it
// the test is skipped. An argument keeps only the cases with that text in their name, such as
// "softmax" or "sm_90".
#include <elf.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <thread>
#include <utility>
#include <vector>

#include "cases.hpp"
#include "core/message.hpp"
#include "core/settings.hpp"
#include "cuda/compiler.hpp"

namespace serrate::detail {
namespace {

constexpr int kSkipped = 77;
// The portable kernels differ only in whether they have the instructions of sm_80.
constexpr std::array kArchitectures = {75, 90};

std::vector<Case> all_cases() {
  std::vector<Case> cases = tensor_core_cases();
  for (Case& each : portable_cases()) {
    for (const int architecture : kArchitectures) {
      each.architecture = architecture;
      cases.push_back(each);
    }
  }
  return cases;
}

template <class T>
T read_at(std::string_view bytes, std::size_t offset) {
  T value = {};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof(value), offset);
  return value;
}

std::string_view section_of(std::string_view cubin, std::string_view name) {
  const auto file = read_at<Elf64_Ehdr>(cubin, 0);
  const auto section = [&](int index) {
    const auto header = read_at<Elf64_Shdr>(cubin, file.e_shoff + index * sizeof(Elf64_Shdr));
    return std::pair(header.sh_name, cubin.substr(header.sh_offset, header.sh_size));
  };
  const std::string_view names = section(file.e_shstrndx).second;
  for (int i = 0; i < file.e_shnum; ++i) {
    const auto [start, bytes] = section(i);
    if (names.substr(start, names.find('\0', start) - start) == name) return bytes;
  }
  return {};
}

// This section states each kernel's stack frame as a tag, the kernel's symbol, and the bytes.
std::uint32_t largest_stack(std::string_view cubin) {
  constexpr std::string_view kTag("\x04\x11\x08\x00", 4);
  const std::string_view info = section_of(cubin, ".nv.info");
  std::size_t at = info.find(kTag);
  if (at == std::string_view::npos) return UINT32_MAX;
  std::uint32_t largest = 0;
  for (; at != std::string_view::npos; at = info.find(kTag, at + 1)) {
    largest = std::max(largest, read_at<std::uint32_t>(info, at + 8));
  }
  return largest;
}

bool compiles(const cuda_engine::Compiler& compiler, const Case& each) {
  try {
    const std::string cubin = compiler.compile(each.source.text, each.architecture);
    for (const char* kernel : each.source.kernels) {
      if (cubin.find(message(".text.", kernel)) == std::string::npos) fail<Error>("no ", kernel);
    }
    if (largest_stack(cubin) > each.stack_bytes) fail<Error>("it uses too much stack");
    return true;
  } catch (const Error& error) {
    std::printf("%s, sm_%d: %s\n", each.name.c_str(), each.architecture, error.what());
    return false;
  }
}

bool reads_signatures(const cuda_engine::Compiler& compiler) {
  const std::string source = R"(
    typedef float real;
    extern "C" __global__ void plain(const real* __restrict__ x, unsigned n) {}
    namespace own { __global__ void mangled(long long* x) {} }
    __global__ void bare() {}
    __device__ void helper(int n) {})";
  const auto signature = [&](const char* name) { return compiler.signature(source, name, 80); };
  return signature("plain") == "plain float const*, unsigned int" &&
         signature("own::mangled") == "_ZN3own7mangledEPx long long*" &&
         signature("bare") == "_Z4barev " && signature("helper").empty() &&
         signature("missing").empty();
}

int compile_all(std::string_view filter) {
  const std::string library = environment("SERRATE_NVRTC");
  if (library.empty()) {
    std::puts("skipped: SERRATE_NVRTC is not set");
    return kSkipped;
  }
  const cuda_engine::Compiler compiler(library);
  if (!reads_signatures(compiler)) {
    std::puts("the signatures of a user's kernels are wrong");
    return 1;
  }
  if (!presets_fit()) {
    std::puts("a kernel needs more shared memory than its chip has");
    return 1;
  }
  std::vector<Case> cases = all_cases();
  std::erase_if(cases, [filter](const Case& each) {
    return message(each.name, ", sm_", each.architecture).find(filter) == std::string::npos;
  });
  const std::size_t jobs = cases.size();
  std::atomic<std::size_t> next = 0;
  std::atomic<std::size_t> passed = 0;
  std::vector<std::thread> workers(std::clamp(std::thread::hardware_concurrency(), 1U, 8U));
  for (std::thread& worker : workers) {
    worker = std::thread([&] {
      for (std::size_t job = next++; job < jobs; job = next++) {
        if (compiles(compiler, cases[job])) ++passed;
      }
    });
  }
  for (std::thread& worker : workers) worker.join();
  std::printf("%zu of %zu sources compiled\n", passed.load(), jobs);
  return passed == jobs ? 0 : 1;
}

}  // namespace
}  // namespace serrate::detail

int main(int count, char** arguments) {
  return serrate::detail::compile_all(count > 1 ? arguments[1] : "");
}
