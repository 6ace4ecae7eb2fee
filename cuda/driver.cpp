#include "cuda/driver.hpp"

#include <pthread.h>

#include <atomic>
#include <string>

#include "core/library.hpp"
#include "core/message.hpp"

namespace serrate::detail::cuda_engine {
namespace {

std::atomic<bool> forked = false;

std::string describe(const Driver& api, Result result) {
  const char* text = nullptr;
  api.error_string(result, &text);
  return message(text != nullptr ? text : "unknown error", " (error ", result, ")");
}

struct Attempt {
  Driver api;
  std::string failure;
};

Attempt open_driver() {
  Attempt attempt;
  Driver& api = attempt.api;
  try {
    const SharedLibrary library("libcuda.so.1", "CUDA 12");
#define SERRATE_REQUIRE(name, symbol, ...) library.require(#symbol, api.name);
    SERRATE_DRIVER_FUNCTIONS(SERRATE_REQUIRE)
    SERRATE_OLDER_DRIVER_FUNCTIONS(SERRATE_REQUIRE)
#define SERRATE_FIND(name, symbol, ...) library.find(#symbol, api.name);
    SERRATE_OPTIONAL_DRIVER_FUNCTIONS(SERRATE_FIND)

    const auto require = [&api](Result result) {
      if (result != kSuccess) fail<DeviceUnavailableError>(describe(api, result));
    };
    require(api.init(0));
    ::pthread_atfork(nullptr, nullptr, [] { forked = true; });
    require(api.device_count(&api.devices));
    int version = 0;
    require(api.get_version(&version));
    api.major_version = version / 1000;
  } catch (const DeviceUnavailableError& error) {
    attempt.failure = message("the CUDA driver could not be started: ", error.what(),
                              ". CUDA needs an NVIDIA GPU and its driver");
  }
  return attempt;
}

}  // namespace

bool is_forked_child() { return forked.load(std::memory_order_relaxed); }

const Driver& driver() {
  if (is_forked_child()) {
    fail<DeviceUnavailableError>(
        "CUDA was in use before this process was forked, and cannot be used in the child. Start "
        "the child with the 'spawn' method");
  }
  static const Attempt& attempt = *new Attempt(open_driver());  // Buffers can outlive statics.
  if (!attempt.failure.empty()) fail<DeviceUnavailableError>(attempt.failure);
  return attempt.api;
}

void check(Result result, const char* action) {
  if (result == kSuccess) return;
  const std::string text = message("CUDA could not ", action, ": ", describe(driver(), result));
  if (result == kOutOfMemory) fail<MemoryError>(text);
  fail<Error>(text);
}

int attribute(int device, int which) {
  int value = 0;
  check(driver().device_attribute(&value, which, device), "query the device");
  return value;
}

}  // namespace serrate::detail::cuda_engine
