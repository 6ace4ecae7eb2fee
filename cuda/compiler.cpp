#include "cuda/compiler.hpp"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <utility>

#include "core/message.hpp"
#include "cuda/library.hpp"

namespace serrate::detail::cuda_engine {

Compiler::Compiler(const std::string& library) {
  const Library nvrtc(library);
#define SERRATE_REQUIRE(name, symbol, ...) nvrtc.require(#symbol, api_.name);
  SERRATE_NVRTC_FUNCTIONS(SERRATE_REQUIRE)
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
  // Contraction would make fused and unfused results differ.
  std::vector<std::string> options = {message("--gpu-architecture=sm_", architecture),
                                      "--fmad=false", "--std=c++17", "--disable-warnings"};
  // Leaves out declarations that no kernel needs, which shortens every compilation.
  if (std::pair(major_, minor_) >= std::pair(12, 4)) options.emplace_back("--minimal");
  return options;
}

std::string Compiler::cache_key(std::string_view source, int architecture) const {
  std::string key = message("NVRTC ", major_, ".", minor_);
  for (const std::string& option : options(architecture)) key += " " + option;
  return message(key, "\n", kDialectText, source);
}

std::string Compiler::compile(std::string_view source, int architecture) const {
  const std::string text = message(kDialectText, source);
  ProgramHandle program = nullptr;
  Result result = api_.create(&program, text.c_str(), "serrate.cu", 0, nullptr, nullptr);
  if (result != kSuccess) fail<Error>("NVRTC could not start a compilation (error ", result, ")");
  const std::unique_ptr<ProgramHandle, decltype(api_.destroy)> owner(&program, api_.destroy);
  const auto fetch = [program](auto get_size, auto get) {
    std::size_t size = 0;
    get_size(program, &size);
    std::string bytes(size, '\0');
    get(program, bytes.data());
    return bytes;
  };

  const std::vector<std::string> words = options(architecture);
  std::vector<const char*> pointers(words.size());
  std::ranges::transform(words, pointers.begin(), [](const auto& word) { return word.c_str(); });
  result = api_.compile(program, static_cast<int>(pointers.size()), pointers.data());
  if (result != kSuccess) {
    fail<Error>("NVRTC ", major_, ".", minor_, " could not compile a kernel for sm_", architecture,
                " (error ", result, "):\n", fetch(api_.log_size, api_.log).c_str());
  }
  return fetch(api_.cubin_size, api_.cubin);
}

}  // namespace serrate::detail::cuda_engine
