// The DLPack 1.x ABI, as far as serrate uses it.
#pragma once

#include <cstdint>

namespace serrate::detail::dlpack {

inline constexpr std::uint32_t kMajor = 1;
inline constexpr std::uint32_t kMinor = 0;

inline constexpr std::int32_t kCpu = 1;
inline constexpr std::int32_t kCuda = 2;
inline constexpr std::int32_t kCudaHost = 3;
inline constexpr std::int32_t kOpenCL = 4;
inline constexpr std::int32_t kCudaManaged = 13;

inline constexpr std::uint8_t kInt = 0;
inline constexpr std::uint8_t kUInt = 1;
inline constexpr std::uint8_t kFloat = 2;
inline constexpr std::uint8_t kBfloat = 4;
inline constexpr std::uint8_t kBool = 6;

inline constexpr std::uint64_t kReadOnly = 1;
inline constexpr std::uint64_t kIsCopied = 2;

struct Tensor {
  void* data;
  std::int32_t device_type;
  std::int32_t device_id;
  std::int32_t ndim;
  std::uint8_t code;
  std::uint8_t bits;
  std::uint16_t lanes;
  std::int64_t* shape;
  std::int64_t* strides;  // In elements. Null means row-major.
  std::uint64_t byte_offset;
};

struct Versioned {
  std::uint32_t major;
  std::uint32_t minor;
  void* context;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
  Tensor tensor;
};

// DLManagedTensor, from before DLPack 1.0. It has no flags.
struct Legacy {
  Tensor tensor;
  void* context;
  void (*deleter)(Legacy*);
};

// The C exchange API of DLPack 1.3, which a tensor class exposes as `__dlpack_c_exchange_api__`.
// Each function returns 0 on success. `allocate` reports errors through `explain`, and the others
// set a Python exception. None of them synchronizes streams.
struct ExchangeApi {
  std::uint32_t major;
  std::uint32_t minor;
  const ExchangeApi* older;
  int (*allocate)(Tensor* like, Versioned** made, void* context,
                  void (*explain)(void* context, const char* kind, const char* message));
  int (*from_object)(void* object, Versioned** made);
  int (*to_object)(Versioned* tensor, void** made);  // Takes ownership of the tensor.
  int (*view_of)(void* object, Tensor* view);        // Valid until the object next changes.
  int (*current_stream)(std::int32_t device_type, std::int32_t device_id, void** stream);
};

}  // namespace serrate::detail::dlpack
