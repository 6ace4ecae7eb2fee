// An OpenCL platform that loads, and then fails to list its devices. test_opencl_runtime.py builds
// it.
#include <array>
#include <cstddef>
#include <cstring>
#include <string_view>

namespace {

int platform_info(void* /*platform*/, unsigned query, std::size_t room, void* answer,
                  std::size_t* size) {
  constexpr unsigned kVersion = 0x0901;
  constexpr unsigned kExtensions = 0x0904;
  const char* text = query == kExtensions ? "cl_khr_icd" : "Broken";
  if (query == kVersion) text = "OpenCL 1.2 Broken";
  const std::size_t needed = std::strlen(text) + 1;
  if (size != nullptr) *size = needed;
  if (answer != nullptr && room >= needed) std::memcpy(answer, text, needed);
  return 0;
}

int out_of_resources() { return -5; }

// The loader calls through the table that a platform starts with.
const std::array<void*, 3> kTable = {nullptr, reinterpret_cast<void*>(platform_info),
                                     reinterpret_cast<void*>(out_of_resources)};
const void* const kPlatform = static_cast<const void*>(kTable.data());

int list_platforms(unsigned room, const void** platforms, unsigned* count) {
  if (count != nullptr) *count = 1;
  if (room > 0) *platforms = static_cast<const void*>(&kPlatform);
  return 0;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the loader looks for this name.
extern "C" void* clGetExtensionFunctionAddress(const char* name) {
  const std::string_view wanted = name;
  if (wanted == "clIcdGetPlatformIDsKHR") return reinterpret_cast<void*>(list_platforms);
  return wanted == "clGetPlatformInfo" ? reinterpret_cast<void*>(platform_info) : nullptr;
}
