// Numbering of keys by hashing, which an engine offers by deriving from KeyHasher too.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "core/buffer.hpp"
#include "serrate/dtype.hpp"

namespace serrate::detail {

inline constexpr std::int64_t kMaxNumberedKeys = std::numeric_limits<std::int32_t>::max();

// There are 1 to kMaxNumberedKeys keys, and all are contiguous.
struct NumberingLaunch {
  DType dtype;  // An integer compute type.
  Memory keys;
  Memory ids;  // For each key, as an int32, how many distinct keys are smaller.
  std::int64_t rows;
};

struct DistinctKeys {
  BufferPtr keys;  // Rising.
  std::int64_t count;
};

class KeyHasher {
 public:
  // Nothing if the keys collide so often that a sort is faster.
  virtual std::optional<DistinctKeys> number(const NumberingLaunch& launch) = 0;

 protected:
  ~KeyHasher() = default;
};

}  // namespace serrate::detail
