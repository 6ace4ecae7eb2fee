#include "cuda/compiler.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <utility>

#include "core/library.hpp"
#include "core/message.hpp"
#include "cuda/kernel_text.hpp"

namespace serrate::detail::cuda_engine {
namespace {

std::vector<std::string> user_options(int architecture) {
  return {message("--gpu-architecture=sm_", architecture), "--std=c++17"};
}

}  // namespace

Compiler::Compiler(const std::string& library) {
  const SharedLibrary nvrtc(library, "CUDA 12");
#define SERRATE_REQUIRE(name, symbol, ...) nvrtc.require(#symbol, api_.name);
  SERRATE_NVRTC_FUNCTIONS(SERRATE_REQUIRE)
#undef SERRATE_REQUIRE
  api_.version(&major_, &minor_);

  // NVRTC opens its builtins by soname, which fails outside the search path unless they are loaded
  // already. If they are not beside it either, the first compilation says so.
  const std::string builtins = message("libnvrtc-builtins.so.", major_, ".", minor_);
  ::dlopen(std::filesystem::path(library).replace_filename(builtins).c_str(), RTLD_NOW);
}

int Compiler::architecture_for(int capability) const {
  int count = 0;
  api_.architecture_count(&count);
  std::vector<int> supported(count);
  api_.architectures(supported.data());
  int best = 0;
  for (const int each : supported) {
    if (each / 10 == capability / 10 && each <= capability) best = std::max(best, each);
  }
  return best;
}

std::vector<std::string> Compiler::options(int architecture) const {
  // `wgmma` needs sm_90a, which every Hopper runs.
  const char* suffix = architecture == kHopper ? "a" : "";
  // Contraction would make fused and unfused results differ.
  std::vector<std::string> options = {message("--gpu-architecture=sm_", architecture, suffix),
                                      "--fmad=false", "--std=c++17", "--disable-warnings"};
  // Leaves out declarations that no kernel needs, which shortens every compilation.
  if (version() >= std::pair(12, 4)) options.emplace_back("--minimal");
  return options;
}

std::string Compiler::key_of(const Words& options, std::string_view source) const {
  std::string key = message("NVRTC ", major_, ".", minor_);
  for (const std::string& option : options) key += " " + option;
  return message(key, "\n", source);
}

std::string Compiler::cache_key(std::string_view source, int architecture) const {
  return key_of(options(architecture), message(kDialectText, source));
}

std::string Compiler::user_cache_key(std::string_view source, int architecture) const {
  return key_of(user_options(architecture), source);
}

std::string Compiler::compile(std::string_view source, int architecture) const {
  Output output = run(message(kDialectText, source), options(architecture));
  if (!output.failure.empty()) {
    fail<Error>("a kernel does not compile for sm_", architecture, " ", output.failure);
  }
  return std::move(output.cubin);
}

std::string Compiler::compile_user(const std::string& source, int architecture) const {
  Output output = run(source, user_options(architecture));
  if (!output.failure.empty()) {
    fail<ValueError>("the source does not compile for sm_", architecture, " ", output.failure);
  }
  return std::move(output.cubin);
}

// A cubin records only the sizes of parameters, and an extern "C" symbol nothing of them. The
// symbol of a template that is instantiated on the kernel's type spells them out.
std::string Compiler::signature(const std::string& source, const std::string& name,
                                int architecture) const {
  const Output output =
      run(source + "\ntemplate <class T> __global__ void serrate_type_of() {}\n",
          user_options(architecture), {"&" + name, "&serrate_type_of<decltype(&" + name + ")>"});
  if (!output.failure.empty()) return "";
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(output.symbols[1].c_str(), nullptr, nullptr, nullptr), std::free);
  const std::string text = demangled ? demangled.get() : "";
  constexpr std::string_view kStart = "<void (*)(";
  const std::size_t start = text.find(kStart);
  const std::size_t end = text.rfind(")>(");
  if (start == std::string::npos || end == std::string::npos) return "";
  return output.symbols[0] + " " + text.substr(0, end).substr(start + kStart.size());
}

Compiler::Output Compiler::run(const std::string& source, const Words& options,
                               const Words& expressions) const {
  ProgramHandle program = nullptr;
  Result result = api_.create(&program, source.c_str(), "source.cu", 0, nullptr, nullptr);
  if (result != kSuccess) fail<Error>("NVRTC could not start a compilation (error ", result, ")");
  const std::unique_ptr<ProgramHandle, decltype(api_.destroy)> owner(&program, api_.destroy);
  const auto fetch = [program](auto get_size, auto get) {
    std::size_t size = 0;
    get_size(program, &size);
    std::string bytes(size, '\0');
    get(program, bytes.data());
    return bytes;
  };

  for (const std::string& expression : expressions) api_.add_name(program, expression.c_str());
  std::vector<const char*> pointers(options.size());
  std::ranges::transform(options, pointers.begin(), [](const auto& word) { return word.c_str(); });
  result = api_.compile(program, static_cast<int>(pointers.size()), pointers.data());
  if (result != kSuccess) {
    return {.failure = message("(NVRTC ", major_, ".", minor_, ", error ", result, "):\n",
                               fetch(api_.log_size, api_.log).c_str())};
  }
  Output output = {.cubin = fetch(api_.cubin_size, api_.cubin)};
  for (const std::string& expression : expressions) {
    const char* symbol = "";
    api_.lowered_name(program, expression.c_str(), &symbol);
    output.symbols.emplace_back(symbol);
  }
  return output;
}

}  // namespace serrate::detail::cuda_engine
