// What the two families that work on unsorted ids are given. The notes of launch.hpp apply.
#pragma once

#include <cstdint>
#include <optional>

#include "core/buffer.hpp"
#include "program/fault.hpp"
#include "serrate/dtype.hpp"

namespace serrate::detail {

// The scatter-add family: out[id] is the sum of the values that have that id, with no sort.
//
// A sum depends only on its own values and their order, and is at least as accurate as one of the
// segment family. Everything is contiguous. There are 1 to kMaxSortedRows values.
struct ScatterAddLaunch {
  DType dtype;     // float32 or int64, or on the CPU float64.
  DType id_dtype;  // int32 or int64.
  Memory values;
  Memory ids;
  Memory out;
  std::int64_t rows;
  std::int64_t count;  // Of sums. It may be 0.

  // With this, the ids are a user's, and are checked against `count` as Kind::check does. Without,
  // each is below `count`, and a negative one drops its value.
  std::optional<Indexer> indexer;
};

// The group family: elects a leader among the rows of each id, in time that does not depend on
// `count`. Which row it is may differ from run to run.
//
// There are 1 to kMaxSortedRows contiguous int64 ids, each below `count`.
struct LeaderLaunch {
  Memory ids;
  Memory
      leaders;  // For each row, as an int64, the index of its leader, or -1 if its id is negative.
  std::int64_t rows;
  std::int64_t count;
};

}  // namespace serrate::detail
