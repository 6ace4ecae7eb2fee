// Exports and imports tensors through DLPack.
#include "serrate/dlpack.hpp"

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "core/message.hpp"
#include "graph/memory.hpp"
#include "graph/trace.hpp"
#include "ops/dlpack.hpp"
#include "program/engine.hpp"
#include "serrate/creation.hpp"

namespace serrate {

using namespace detail;

namespace {

std::uint8_t code_of(DType dtype) {
  if (dtype == DType::boolean) return dlpack::kBool;
  if (dtype == DType::bfloat16) return dlpack::kBfloat;
  if (is_float(dtype)) return dlpack::kFloat;
  return is_signed_integer(dtype) ? dlpack::kInt : dlpack::kUInt;
}

DType dtype_from(const dlpack::Tensor& tensor) {
  for (int i = 0; i <= static_cast<int>(DType::float64) && tensor.lanes == 1; ++i) {
    const auto dtype = static_cast<DType>(i);
    if (code_of(dtype) == tensor.code && 8 * size_of(dtype) == tensor.bits) return dtype;
  }
  fail<BufferError>("from_dlpack: serrate has no dtype for type code ", tensor.code, " with ",
                    tensor.bits, " bits and ", tensor.lanes, " lanes.");
}

Device device_from(const dlpack::Tensor& tensor) {
  switch (tensor.device_type) {
    case dlpack::kCpu:
    case dlpack::kCudaHost: return serrate::cpu();
    case dlpack::kCuda:
    case dlpack::kCudaManaged: return serrate::cuda(tensor.device_id);
    default:
      fail<BufferError>("from_dlpack: only CPU and CUDA memory can be shared, got device type ",
                        tensor.device_type, ".");
  }
}

// The stride of an axis of size 1, or of an empty tensor, is arbitrary. Making it positive avoids a
// copy for consumers that refuse negative strides.
Value with_plain_strides(Value value) {
  const bool is_empty = element_count(value) == 0;
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (is_empty || value.shape[axis] == 1) value.strides[axis] = std::abs(value.strides[axis]);
  }
  return value;
}

struct Export {
  Value value;
  dlpack::Versioned managed{};
};

}  // namespace

Value detail::spec_of(const dlpack::Tensor& tensor) {
  return spec({tensor.shape, tensor.shape + tensor.ndim}, dtype_from(tensor), device_from(tensor));
}

DLManagedTensorVersioned* to_dlpack(const Tensor& x, std::optional<std::uintptr_t> stream,
                                    bool may_copy) {
  check_real("__dlpack__", *value_of(x));
  auto exported = std::make_unique<Export>(Export{with_plain_strides(*value_of(x))});
  Value& value = exported->value;
  const bool reversed =
      may_copy && std::ranges::any_of(value.strides, [](std::int64_t each) { return each < 0; });
  const bool copies = reversed || value.access == Mutability::sealed;
  if (copies) value = copied(value);
  if (reversed) value.access = Mutability::read_only;  // A write would not reach the tensor.
  Engine& engine = engine_of(value.device);
  engine.share(*value.buffer, stream ? *stream : engine.current_stream());

  const bool on_cpu = value.device == serrate::cpu();
  exported->managed = {
      .major = dlpack::kMajor,
      .minor = dlpack::kMinor,
      .context = exported.get(),
      .deleter = [](dlpack::Versioned* self) { delete static_cast<Export*>(self->context); },
      .flags = (copies ? dlpack::kIsCopied : 0) |
               (value.access == Mutability::writable ? 0 : dlpack::kReadOnly),
      .tensor = {.data = element_count(value) > 0 ? value.memory().address() : nullptr,
                 .device_type = on_cpu ? dlpack::kCpu : dlpack::kCuda,
                 .device_id = value.device.index,
                 .ndim = value.rank(),
                 .code = code_of(value.dtype),
                 .bits = static_cast<std::uint8_t>(8 * size_of(value.dtype)),
                 .lanes = 1,
                 .shape = value.shape.data(),
                 .strides = value.strides.data(),
                 .byte_offset = 0},
  };
  return reinterpret_cast<DLManagedTensorVersioned*>(&exported.release()->managed);
}

Tensor from_dlpack(DLManagedTensorVersioned* managed) {
  auto* given = reinterpret_cast<dlpack::Versioned*>(managed);
  if (given->major != dlpack::kMajor) {
    fail<BufferError>("from_dlpack: needs DLPack 1.x, got ", given->major, ".", given->minor, ".");
  }
  const dlpack::Tensor& tensor = given->tensor;
  BorrowOptions options{.read_only = (given->flags & dlpack::kReadOnly) != 0};
  if (tensor.strides != nullptr)
    options.strides.emplace(tensor.strides, tensor.strides + tensor.ndim);
  const auto release = [given] {
    if (given->deleter != nullptr) given->deleter(given);
  };
  return borrow(static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
                {tensor.shape, tensor.shape + tensor.ndim}, dtype_from(tensor), device_from(tensor),
                release, options);
}

}  // namespace serrate
