// Compares our declarations of the driver and of NVRTC with NVIDIA's headers, where the build found
// those. A mismatch fails to compile; without either header the test is skipped.
#include <cstddef>
#include <cstdio>

#include "cuda/compiler.hpp"
#include "cuda/driver.hpp"
#include "cuda/matmul/tensor_map.hpp"
#include "tests/cpp/signatures.hpp"

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif
#if __has_include(<nvrtc.h>)
#include <nvrtc.h>
#endif

namespace serrate::detail::cuda_engine {

#define SERRATE_COMPARE(name, symbol, ...)                                  \
  static_assert(called_alike(static_cast<Result (*)(__VA_ARGS__)>(nullptr), \
                             static_cast<decltype(&::symbol)>(nullptr)),    \
                #symbol);

#ifdef CUDA_VERSION
SERRATE_DRIVER_FUNCTIONS(SERRATE_COMPARE)
#if CUDA_VERSION >= 12050
SERRATE_OPTIONAL_DRIVER_FUNCTIONS(SERRATE_COMPARE)
#endif

static_assert(kSuccess == CUDA_SUCCESS);
static_assert(kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(kNotFound == CUDA_ERROR_NOT_FOUND);
static_assert(kNotReady == CUDA_ERROR_NOT_READY);
static_assert(kComputeCapabilityMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(kComputeCapabilityMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(kMultiprocessors == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(kMaxBlockThreads == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
static_assert(kMaxBlockShared == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
static_assert(kMaxDynamicShared == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(kMemoryPoolsSupported == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
static_assert(kReleaseThreshold == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
static_assert(kPinnedAllocation == CU_MEM_ALLOCATION_TYPE_PINNED);
static_assert(kDeviceLocation == CU_MEM_LOCATION_TYPE_DEVICE);
static_assert(kEventWithoutTiming == CU_EVENT_DISABLE_TIMING);
static_assert(kNonBlockingStream == CU_STREAM_NON_BLOCKING);
static_assert(kMappedEverywhere == (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
static_assert(kRelaxedCapture == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(kNotCapturing == CU_STREAM_CAPTURE_STATUS_NONE);
static_assert(kImplicitCapture == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
static_assert(kUnorderedDestructor == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
static_assert(kMoveReference == CU_GRAPH_USER_OBJECT_MOVE);

static_assert(kMapOfUint16 == CU_TENSOR_MAP_DATA_TYPE_UINT16);
static_assert(kMapNotInterleaved == CU_TENSOR_MAP_INTERLEAVE_NONE);
static_assert(kMapSwizzle128 == CU_TENSOR_MAP_SWIZZLE_128B);
static_assert(kMapFetches256 == CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
static_assert(kMapFillsZeros == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
static_assert(sizeof(TensorMap) == sizeof(CUtensorMap));

static_assert(sizeof(PoolProperties) == sizeof(CUmemPoolProps));
static_assert(offsetof(PoolProperties, handle_types) == offsetof(CUmemPoolProps, handleTypes));
static_assert(offsetof(PoolProperties, location_type) == offsetof(CUmemPoolProps, location.type));
static_assert(offsetof(PoolProperties, device) == offsetof(CUmemPoolProps, location.id));
#endif

#if __has_include(<nvrtc.h>)
SERRATE_NVRTC_FUNCTIONS(SERRATE_COMPARE)
#endif

}  // namespace serrate::detail::cuda_engine

int main() {
#if __has_include(<cuda.h>) || __has_include(<nvrtc.h>)
  return 0;
#else
  std::puts("skipped: the build found neither cuda.h nor nvrtc.h");
  return 77;
#endif
}
