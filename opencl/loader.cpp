#include "opencl/loader.hpp"

#include <pthread.h>

#include <atomic>
#include <cstdlib>

#include "core/library.hpp"
#include "core/message.hpp"

namespace serrate::detail::opencl_engine {
namespace {

std::atomic<bool> forked = false;

struct Attempt {
  Loader api;
  std::string failure;
};

// Khronos's loader splits OCL_ICD_FILENAMES in place as it starts. A child process would then find
// only the first of those drivers, and number the devices differently.
void start_drivers(const Loader& api) {
  char* names = std::getenv("OCL_ICD_FILENAMES");  // NOLINT(concurrency-mt-unsafe)
  if (names == nullptr) return;
  const std::string whole = names;
  Count count = 0;
  api.platforms(0, nullptr, &count);  // Discovery asks again, and reports a failure.
  whole.copy(names, whole.size());
}

Attempt open_loader() {
  Attempt attempt;
  try {
    const SharedLibrary library("libOpenCL.so.1", "OpenCL 1.2");
#define SERRATE_REQUIRE(name, symbol, ...) library.require(#symbol, attempt.api.name);
    SERRATE_OPENCL_FUNCTIONS(SERRATE_REQUIRE)
    start_drivers(attempt.api);
    ::pthread_atfork(nullptr, nullptr, [] { forked = true; });
  } catch (const DeviceUnavailableError& error) {
    attempt.failure =
        message("the OpenCL loader could not be opened: ", error.what(),
                ". Install your GPU's OpenCL driver, or Debian's pocl-opencl-icd for the CPU");
  }
  return attempt;
}

}  // namespace

bool is_forked_child() { return forked.load(std::memory_order_relaxed); }

const Loader& loader() {
  if (is_forked_child()) {
    fail<DeviceUnavailableError>(
        "OpenCL was in use before this process was forked, and cannot be used in the child. Start "
        "the child with the 'spawn' method");
  }
  static const Attempt& attempt = *new Attempt(open_loader());  // Buffers can outlive statics.
  if (!attempt.failure.empty()) fail<DeviceUnavailableError>(attempt.failure);
  return attempt.api;
}

void check(Status status, const char* action) {
  if (status == kSuccess) return;
  if (status == kAllocationFailure || status == kOutOfHostMemory) {
    fail<MemoryError>("OpenCL could not ", action, ": out of memory (error ", status, ")");
  }
  fail<Error>("OpenCL could not ", action, " (error ", status, ")");
}

}  // namespace serrate::detail::opencl_engine
