// Compares our declarations of OpenCL with Khronos's headers, where the compiler finds those. A
// mismatch fails to compile; without the headers the test is skipped.
#include <cstdio>

#include "opencl/loader.hpp"
#include "tests/cpp/signatures.hpp"

#if __has_include(<CL/cl.h>)
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>

namespace serrate::detail::opencl_engine {

#define SERRATE_COMPARE_FUNCTION(name, symbol, ...) \
  static_assert(called_alike(Loader().name, static_cast<decltype(&::symbol)>(nullptr)), #symbol);
SERRATE_OPENCL_FUNCTIONS(SERRATE_COMPARE_FUNCTION)

#define SERRATE_COMPARE_CONSTANT(name, symbol, value) static_assert((name) == (symbol));
SERRATE_OPENCL_CONSTANTS(SERRATE_COMPARE_CONSTANT)

}  // namespace serrate::detail::opencl_engine

int main() { return 0; }
#else
int main() {
  std::puts("skipped: the build did not find CL/cl.h");
  return 77;
}
#endif
