// Two faster ways to group that suit a CPU. An engine offers them through Engine::grouper.
// Without them, a sort and a gather give the same results.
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

// to[i] = from[order[i]], where the int64 `order` is a permutation that rises within each group.
// Everything is contiguous.
struct GroupGatherLaunch {
  Memory from;
  Memory order;
  Memory offsets;  // Of the groups, as int64.
  Memory to;
  std::int64_t rows;
  std::int64_t groups;
  int element_size;
};

class Grouper {
 public:
  // By hashing. Nothing if the keys collide so often that a sort is faster.
  virtual std::optional<DistinctKeys> number(const NumberingLaunch& launch) = 0;
  // Whether `gather` is faster than a plain one. It reads only the sizes.
  virtual bool suits(const GroupGatherLaunch& launch) const = 0;
  virtual void gather(const GroupGatherLaunch& launch) = 0;

 protected:
  ~Grouper() = default;
};

}  // namespace serrate::detail
