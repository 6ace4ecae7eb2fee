// The part of OpenCL 1.2 that the engine uses, opened at run time so that the build needs no SDK.
// tests/cpp/opencl_declarations.cpp compares these declarations with Khronos's headers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace serrate::detail::opencl_engine {

using Status = std::int32_t;
using Count = std::uint32_t;
using Query = std::uint32_t;
using Flags = std::uint64_t;
using Size = std::size_t;
using PlatformHandle = struct OpaquePlatform*;
using DeviceHandle = struct OpaqueDevice*;
using ContextHandle = struct OpaqueContext*;
using QueueHandle = struct OpaqueQueue*;
using MemoryHandle = struct OpaqueMemory*;
using ProgramHandle = struct OpaqueProgram*;
using KernelHandle = struct OpaqueKernel*;
using EventHandle = struct OpaqueEvent*;

// Each row has our name, Khronos's, and the value.
#define SERRATE_OPENCL_CONSTANTS(X)                             \
  X(kSuccess, CL_SUCCESS, 0)                                    \
  X(kDeviceNotFound, CL_DEVICE_NOT_FOUND, -1)                   \
  X(kAllocationFailure, CL_MEM_OBJECT_ALLOCATION_FAILURE, -4)   \
  X(kOutOfResources, CL_OUT_OF_RESOURCES, -5)                   \
  X(kOutOfHostMemory, CL_OUT_OF_HOST_MEMORY, -6)                \
  X(kInvalidGroupSize, CL_INVALID_WORK_GROUP_SIZE, -54)         \
  X(kInvalidItemSize, CL_INVALID_WORK_ITEM_SIZE, -55)           \
  X(kComplete, CL_COMPLETE, 0)                                  \
  X(kPlatformVersion, CL_PLATFORM_VERSION, 0x0901)              \
  X(kPlatformName, CL_PLATFORM_NAME, 0x0902)                    \
  X(kCpuType, CL_DEVICE_TYPE_CPU, 2)                            \
  X(kGpuType, CL_DEVICE_TYPE_GPU, 4)                            \
  X(kAllTypes, CL_DEVICE_TYPE_ALL, 0xffffffff)                  \
  X(kDeviceType, CL_DEVICE_TYPE, 0x1000)                        \
  X(kComputeUnits, CL_DEVICE_MAX_COMPUTE_UNITS, 0x1002)         \
  X(kMaxGroupSize, CL_DEVICE_MAX_WORK_GROUP_SIZE, 0x1004)       \
  X(kMaxItemSizes, CL_DEVICE_MAX_WORK_ITEM_SIZES, 0x1005)       \
  X(kMaxAllocation, CL_DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010)       \
  X(kMaxParameters, CL_DEVICE_MAX_PARAMETER_SIZE, 0x1017)       \
  X(kSingleConfig, CL_DEVICE_SINGLE_FP_CONFIG, 0x101b)          \
  X(kExactDivision, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 128)   \
  X(kGlobalMemory, CL_DEVICE_GLOBAL_MEM_SIZE, 0x101f)           \
  X(kLocalMemory, CL_DEVICE_LOCAL_MEM_SIZE, 0x1023)             \
  X(kLittleEndian, CL_DEVICE_ENDIAN_LITTLE, 0x1026)             \
  X(kAvailable, CL_DEVICE_AVAILABLE, 0x1027)                    \
  X(kHasCompiler, CL_DEVICE_COMPILER_AVAILABLE, 0x1028)         \
  X(kDeviceName, CL_DEVICE_NAME, 0x102b)                        \
  X(kDriverVersion, CL_DRIVER_VERSION, 0x102d)                  \
  X(kExtensions, CL_DEVICE_EXTENSIONS, 0x1030)                  \
  X(kLanguageVersion, CL_DEVICE_OPENCL_C_VERSION, 0x103d)       \
  X(kCapability, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, 0x4000) \
  X(kContextPlatform, CL_CONTEXT_PLATFORM, 0x1084)              \
  X(kProfilingQueue, CL_QUEUE_PROFILING_ENABLE, 2)              \
  X(kReadWrite, CL_MEM_READ_WRITE, 1)                           \
  X(kBinarySizes, CL_PROGRAM_BINARY_SIZES, 0x1165)              \
  X(kBinaries, CL_PROGRAM_BINARIES, 0x1166)                     \
  X(kKernelNames, CL_PROGRAM_KERNEL_NAMES, 0x1168)              \
  X(kBuildLog, CL_PROGRAM_BUILD_LOG, 0x1183)                    \
  X(kParameterCount, CL_KERNEL_NUM_ARGS, 0x1191)                \
  X(kParameterSpace, CL_KERNEL_ARG_ADDRESS_QUALIFIER, 0x1196)   \
  X(kParameterType, CL_KERNEL_ARG_TYPE_NAME, 0x1198)            \
  X(kParameterQualifiers, CL_KERNEL_ARG_TYPE_QUALIFIER, 0x1199) \
  X(kLocalSpace, CL_KERNEL_ARG_ADDRESS_LOCAL, 0x119c)           \
  X(kConstantSpace, CL_KERNEL_ARG_ADDRESS_CONSTANT, 0x119d)     \
  X(kConstQualifier, CL_KERNEL_ARG_TYPE_CONST, 1)               \
  X(kKernelGroupSize, CL_KERNEL_WORK_GROUP_SIZE, 0x11b0)        \
  X(kKernelLocalMemory, CL_KERNEL_LOCAL_MEM_SIZE, 0x11b2)       \
  X(kEventStatus, CL_EVENT_COMMAND_EXECUTION_STATUS, 0x11d3)    \
  X(kEndTime, CL_PROFILING_COMMAND_END, 0x1283)

#define SERRATE_CONSTANT(name, symbol, value) inline constexpr auto name = value;
SERRATE_OPENCL_CONSTANTS(SERRATE_CONSTANT)
#undef SERRATE_CONSTANT

using ContextCallback = void (*)(const char*, const void*, Size, void*);
using BuildCallback = void (*)(ProgramHandle, void*);

// The last parameters of every query, and of every command.
#define SERRATE_ANSWER Query, Size, void*, Size*
#define SERRATE_EVENTS Count, const EventHandle*, EventHandle*

// Each row has the member's name, the library's symbol, the result, then the parameters.
#define SERRATE_OPENCL_FUNCTIONS(X)                                                               \
  X(platforms, clGetPlatformIDs, Status, Count, PlatformHandle*, Count*)                          \
  X(platform_info, clGetPlatformInfo, Status, PlatformHandle, SERRATE_ANSWER)                     \
  X(devices, clGetDeviceIDs, Status, PlatformHandle, Flags, Count, DeviceHandle*, Count*)         \
  X(device_info, clGetDeviceInfo, Status, DeviceHandle, SERRATE_ANSWER)                           \
  X(context_create, clCreateContext, ContextHandle, const std::intptr_t*, Count,                  \
    const DeviceHandle*, ContextCallback, void*, Status*)                                         \
  X(queue_create, clCreateCommandQueue, QueueHandle, ContextHandle, DeviceHandle, Flags, Status*) \
  X(flush, clFlush, Status, QueueHandle)                                                          \
  X(finish, clFinish, Status, QueueHandle)                                                        \
  X(memory_create, clCreateBuffer, MemoryHandle, ContextHandle, Flags, Size, void*, Status*)      \
  X(memory_release, clReleaseMemObject, Status, MemoryHandle)                                     \
  X(read, clEnqueueReadBuffer, Status, QueueHandle, MemoryHandle, Count, Size, Size, void*,       \
    SERRATE_EVENTS)                                                                               \
  X(write, clEnqueueWriteBuffer, Status, QueueHandle, MemoryHandle, Count, Size, Size,            \
    const void*, SERRATE_EVENTS)                                                                  \
  X(copy, clEnqueueCopyBuffer, Status, QueueHandle, MemoryHandle, MemoryHandle, Size, Size, Size, \
    SERRATE_EVENTS)                                                                               \
  X(fill, clEnqueueFillBuffer, Status, QueueHandle, MemoryHandle, const void*, Size, Size, Size,  \
    SERRATE_EVENTS)                                                                               \
  X(program_from_source, clCreateProgramWithSource, ProgramHandle, ContextHandle, Count,          \
    const char**, const Size*, Status*)                                                           \
  X(program_from_binary, clCreateProgramWithBinary, ProgramHandle, ContextHandle, Count,          \
    const DeviceHandle*, const Size*, const unsigned char**, Status*, Status*)                    \
  X(build, clBuildProgram, Status, ProgramHandle, Count, const DeviceHandle*, const char*,        \
    BuildCallback, void*)                                                                         \
  X(compile, clCompileProgram, Status, ProgramHandle, Count, const DeviceHandle*, const char*,    \
    Count, const ProgramHandle*, const char**, BuildCallback, void*)                              \
  X(link, clLinkProgram, ProgramHandle, ContextHandle, Count, const DeviceHandle*, const char*,   \
    Count, const ProgramHandle*, BuildCallback, void*, Status*)                                   \
  X(program_info, clGetProgramInfo, Status, ProgramHandle, SERRATE_ANSWER)                        \
  X(build_info, clGetProgramBuildInfo, Status, ProgramHandle, DeviceHandle, SERRATE_ANSWER)       \
  X(program_release, clReleaseProgram, Status, ProgramHandle)                                     \
  X(kernel_create, clCreateKernel, KernelHandle, ProgramHandle, const char*, Status*)             \
  X(kernel_info, clGetKernelInfo, Status, KernelHandle, SERRATE_ANSWER)                           \
  X(kernel_group_info, clGetKernelWorkGroupInfo, Status, KernelHandle, DeviceHandle,              \
    SERRATE_ANSWER)                                                                               \
  X(parameter_info, clGetKernelArgInfo, Status, KernelHandle, Count, SERRATE_ANSWER)              \
  X(set_argument, clSetKernelArg, Status, KernelHandle, Count, Size, const void*)                 \
  X(kernel_release, clReleaseKernel, Status, KernelHandle)                                        \
  X(launch, clEnqueueNDRangeKernel, Status, QueueHandle, KernelHandle, Count, const Size*,        \
    const Size*, const Size*, SERRATE_EVENTS)                                                     \
  X(marker, clEnqueueMarkerWithWaitList, Status, QueueHandle, SERRATE_EVENTS)                     \
  X(wait, clWaitForEvents, Status, Count, const EventHandle*)                                     \
  X(event_info, clGetEventInfo, Status, EventHandle, SERRATE_ANSWER)                              \
  X(event_time, clGetEventProfilingInfo, Status, EventHandle, SERRATE_ANSWER)                     \
  X(event_release, clReleaseEvent, Status, EventHandle)

struct Loader {
#define SERRATE_MEMBER(name, symbol, Result, ...) Result (*name)(__VA_ARGS__) = nullptr;
  SERRATE_OPENCL_FUNCTIONS(SERRATE_MEMBER)
#undef SERRATE_MEMBER
};

// Opens the loader on first use. Throws DeviceUnavailableError if that failed, or in a child that
// was forked since.
const Loader& loader();

bool is_forked_child();

// Throws MemoryError or Error for a failed call. `action` completes "OpenCL could not".
void check(Status status, const char* action);

// Drivers differ in which of these they report when memory runs out.
constexpr bool is_out_of_memory(Status status) {
  return status == kAllocationFailure || status == kOutOfResources || status == kOutOfHostMemory;
}

// Calls one of the functions that give a handle, and end in a pointer to a status.
template <class Function, class... Arguments>
auto create(const char* action, Function function, Arguments... arguments) {
  Status status = kSuccess;
  const auto handle = function(arguments..., &status);
  check(status, action);
  return handle;
}

// Calls one of the `_info` functions. `subject` ends with the query.
template <class T, class Function, class... Subject>
T ask(Function function, Subject... subject) {
  T answer = {};
  check(function(subject..., sizeof answer, &answer, nullptr), "answer a query");
  return answer;
}

template <class Function, class... Subject>
std::string ask_text(Function function, Subject... subject) {
  Size size = 0;
  check(function(subject..., 0, nullptr, &size), "answer a query");
  std::string text(size, '\0');
  if (size > 0) check(function(subject..., size, text.data(), nullptr), "answer a query");
  return text.substr(0, text.find('\0'));
}

// The driver keeps an object until the queued work on it is done. A forked child has no driver.
template <auto kRelease>
struct Release {
  void operator()(auto handle) const {
    if (!is_forked_child()) (loader().*kRelease)(handle);
  }
};

using OwnedMemory = std::unique_ptr<OpaqueMemory, Release<&Loader::memory_release>>;
using OwnedProgram = std::unique_ptr<OpaqueProgram, Release<&Loader::program_release>>;
using OwnedKernel = std::unique_ptr<OpaqueKernel, Release<&Loader::kernel_release>>;
using OwnedEvent = std::unique_ptr<OpaqueEvent, Release<&Loader::event_release>>;

}  // namespace serrate::detail::opencl_engine
