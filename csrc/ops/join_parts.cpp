// The CPU copies each part. A GPU gathers from all of them in one launch.
#include "ops/join_parts.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <vector>

#include "core/message.hpp"
#include "graph/memory.hpp"
#include "graph/trace.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/gather.hpp"
#include "serrate/creation.hpp"
#include "serrate/math.hpp"

namespace serrate::detail {
namespace {

// From this size, a launch of its own costs a part little, and uses the whole device.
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

Value borrowed_part(const RawPart& part, const Value& like) {
  Shape shape(like.shape.begin(), like.shape.end());
  shape[0] = part.rows;
  BorrowOptions options;
  if (part.strides != nullptr) options.strides.emplace(part.strides, part.strides + like.rank());
  return *value_of(
      borrow(const_cast<std::byte*>(part.data), shape, like.dtype, like.device, {}, options));
}

void copy_each_part(std::span<const RawPart> parts, std::int64_t row_bytes, Value& result) {
  allocate(result);
  Value target = result;
  for (const RawPart& part : parts) {
    if (part.rows == 0) continue;
    const std::int64_t bytes = part.rows * row_bytes;
    target.shape[0] = part.rows;
    if (result.device == serrate::cpu() && bytes < kLargePartBytes &&
        has_plain_rows(part, result)) {
      std::memcpy(target.memory().address(), part.data, bytes);
    } else {
      copy_into(target, borrowed_part(part, result));
    }
    target.offset += part.rows * target.strides[0];
  }
}

// (memory, a blank batch, the index in `memory` at which each of its segments starts).
constexpr Primitive kGatherRuns = inlined([](const Call& call) {
  const Array positions = positions_along(Array(call.inputs[1]), kRaggedAxis);
  return gather(Array(call.inputs[0]), positions + Array(call.inputs[2]), 1, Coverage::any);
});

// A device has one address space, so the parts are runs of one array that spans them all. What lies
// between them is never read.
void gather_all_parts(std::span<const RawPart> parts, std::int64_t row_bytes, Value& result) {
  constexpr std::int64_t kSpanAlignment = 16;
  std::vector<Value> copies;  // Of the strided parts.
  std::vector<std::int64_t> starts;
  std::vector<std::int64_t> lengths;
  std::int64_t lowest = std::numeric_limits<std::int64_t>::max();
  std::int64_t highest = 0;
  std::int64_t low_bits = sizeof(std::uint64_t);
  for (const RawPart& part : parts) {
    if (part.rows == 0) continue;
    const std::byte* data = part.data;
    if (!has_plain_rows(part, result)) {
      data = copies.emplace_back(copied(borrowed_part(part, result))).memory().address();
    }
    starts.push_back(reinterpret_cast<std::intptr_t>(data));
    lengths.push_back(part.rows * row_bytes);
    lowest = std::min(lowest, starts.back() & -kSpanAlignment);
    highest = std::max(highest, starts.back() + lengths.back());
    low_bits |= starts.back() | lengths.back();
  }
  // Copies go by the widest unsigned integer that every run is made of.
  const int shift = __builtin_ctzll(low_bits);
  const auto unit = static_cast<DType>(static_cast<int>(DType::uint8) + shift);
  for (std::int64_t& start : starts) start = (start - lowest) >> shift;
  for (std::int64_t& length : lengths) length >>= shift;

  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* const base = reinterpret_cast<void*>(lowest);
  const Tensor memory = borrow(base, {(highest - lowest) >> shift}, unit, result.device, {});
  const Array runs = blank_rows(Segments::from_lengths(lengths).to(result.device));
  const Array firsts = insert_axes(asarray(starts).to(result.device), only(1));
  result.buffer = apply(kGatherRuns, {value_of(memory), value_of(runs), value_of(firsts)})->buffer;
  engine_of(result.device).mark()->wait();  // The launch does not know that it reads `copies`.
}

}  // namespace

Tensor join_parts(std::span<const RawPart> parts, const Value& like) {
  constexpr std::int64_t kFewParts = 16;
  constexpr std::int64_t kLaunchBytes = 1 << 22;  // What a GPU copies in the time of a launch.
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
  const std::int64_t row_size = element_count(result) / shape[0];
  const std::int64_t count = std::ssize(parts);
  if (like.device == serrate::cpu() || count <= kFewParts ||
      element_count(result) / count >= kLaunchBytes / size_of(like.dtype)) {
    copy_each_part(parts, row_size * size_of(like.dtype), result);
    if (like.device != serrate::cpu()) engine_of(like.device).mark()->wait();
  } else {
    gather_all_parts(parts, row_size * size_of(like.dtype), result);
  }
  return Array(share(std::move(result)));
}

}  // namespace serrate::detail
