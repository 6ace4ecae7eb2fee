// The CPU copies each part. CUDA copies many in one launch.
#include "ops/join_parts.hpp"

#include <cstring>
#include <vector>

#include "core/message.hpp"
#include "graph/memory.hpp"
#include "graph/trace.hpp"
#include "ops/internal.hpp"
#include "program/join.hpp"
#include "serrate/creation.hpp"

namespace serrate::detail {
namespace {

// From this size, a launch of its own costs a part little, and uses all of the CPU's threads.
constexpr std::int64_t kLargePartBytes = 1 << 18;

bool has_plain_rows(const RawPart& part, const Value& like) {
  if (part.strides == nullptr) return true;
  std::int64_t stride = 1;
  for (int axis = like.rank() - 1; axis >= 0; --axis) {
    const std::int64_t size = axis == 0 ? part.rows : like.shape[axis];
    if (size > 1 && part.strides[axis] != stride) return false;
    stride *= size;
  }
  return true;
}

Value value_of_part(const RawPart& part, const Value& like) {
  if (part.value != nullptr) return *part.value;
  Shape shape(like.shape.begin(), like.shape.end());
  shape[0] = part.rows;
  BorrowOptions options;
  if (part.strides != nullptr) options.strides.emplace(part.strides, part.strides + like.rank());
  return *value_of(
      borrow(const_cast<std::byte*>(part.data), shape, like.dtype, like.device, {}, options));
}

void copy_parts(std::span<const RawPart> parts, std::int64_t row_bytes, const Value& result) {
  const bool is_on_cpu = result.device == serrate::cpu();
  std::vector<ByteRun> runs;
  Value target = result;
  for (const RawPart& part : parts) {
    if (part.rows == 0) continue;
    const std::int64_t bytes = part.rows * row_bytes;
    target.shape[0] = part.rows;
    if (!has_plain_rows(part, result) || (is_on_cpu && bytes >= kLargePartBytes)) {
      copy_into(target, value_of_part(part, result));
    } else if (is_on_cpu) {
      std::memcpy(target.memory().address(), part.data, bytes);
    } else {
      Buffer* const buffer = part.value != nullptr ? part.value->buffer.get() : nullptr;
      runs.push_back({part.data, buffer, target.memory().offset, bytes});
    }
    target.offset += part.rows * target.strides[0];
  }
  if (!runs.empty()) engine_of(result.device).join({runs, result.memory()});
}

}  // namespace

Tensor join_parts(std::span<const RawPart> parts, const Value& like) {
  const Untraced untraced;
  Shape shape(like.shape.begin(), like.shape.end());
  shape[0] = 0;
  for (const RawPart& part : parts) {
    if (__builtin_add_overflow(shape[0], part.rows, shape.data())) {
      fail<ValueError>("ragged: the lengths add up to more than 2**63.");
    }
  }
  Value result = spec(checked_shape("ragged", shape), like.dtype, like.device);
  if (element_count(result) == 0) return empty(shape, like.dtype, like.device);
  allocate(result);
  copy_parts(parts, element_count(result) / shape[0] * size_of(like.dtype), result);
  return Array(share(std::move(result)));
}

}  // namespace serrate::detail
