// NVRTC, opened at run time. tests/cpp/cuda_declarations.cpp compares these declarations with
// nvrtc.h.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/driver.hpp"

namespace serrate::detail::cuda_engine {

using ProgramHandle = struct OpaqueProgram*;

#define SERRATE_NVRTC_FUNCTIONS(X)                                                                 \
  X(version, nvrtcVersion, int*, int*)                                                             \
  X(architecture_count, nvrtcGetNumSupportedArchs, int*)                                           \
  X(architectures, nvrtcGetSupportedArchs, int*)                                                   \
  X(create, nvrtcCreateProgram, ProgramHandle*, const char*, const char*, int, const char* const*, \
    const char* const*)                                                                            \
  X(destroy, nvrtcDestroyProgram, ProgramHandle*)                                                  \
  X(compile, nvrtcCompileProgram, ProgramHandle, int, const char* const*)                          \
  X(log_size, nvrtcGetProgramLogSize, ProgramHandle, std::size_t*)                                 \
  X(log, nvrtcGetProgramLog, ProgramHandle, char*)                                                 \
  X(cubin_size, nvrtcGetCUBINSize, ProgramHandle, std::size_t*)                                    \
  X(cubin, nvrtcGetCUBIN, ProgramHandle, char*)

// The text of dialect.cuh, which the build embeds.
extern const std::string_view kDialectText;

// An architecture is a compute capability as one number: 90 for sm_90.
class Compiler {
 public:
  // `library` is a path or a soname. Throws DeviceUnavailableError.
  explicit Compiler(const std::string& library);

  int major_version() const { return major_; }

  // The newest architecture that it can compile for and whose code such a device runs, or 0.
  int architecture_for(int capability) const;

  // Everything that decides what `compile` gives.
  std::string cache_key(std::string_view source, int architecture) const;

  // The cubin of `source` after the dialect header. Throws Error with the compiler's log.
  std::string compile(std::string_view source, int architecture) const;

 private:
  std::vector<std::string> options(int architecture) const;

  struct {
    SERRATE_NVRTC_FUNCTIONS(SERRATE_FUNCTION_MEMBER)
  } api_;
  int major_ = 0;
  int minor_ = 0;
};

}  // namespace serrate::detail::cuda_engine
