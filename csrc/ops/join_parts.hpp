// Joins thousands of arrays by their addresses, with no Value and no launch for each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/value.hpp"

namespace serrate::detail {

// Rows in the memory of the CPU or of a CUDA device, aligned to their elements.
struct RawPart {
  const std::byte* data;
  std::int64_t rows;
  const std::int64_t* strides;  // In elements. Null means row-major.
  const Value* value;           // The same rows, or null if they are another library's.
};

// The parts' rows in a new array, with the dtype, device and trailing shape of `like`. Another
// library's must be ready on this thread's stream, and last until the work queued there is done. No
// trace or tape sees it.
Tensor join_parts(std::span<const RawPart> parts, const Value& like);

}  // namespace serrate::detail
