// What the select family is given to find a key by its rank, as a quantile does.
#pragma once

#include "program/launch.hpp"
#include "program/select.hpp"

namespace serrate::detail {

// For each line, it finds the key that a rising sort would put at a given rank, and the next one.
// The last key is its own next. -0 is below 0, and a line with a NaN gives NaN for both. An empty
// line gives anything.
//
// It is a SelectLaunch with a k of 0, whose keys have a compute type and are contiguous.
struct OrderStatisticsLaunch : SelectLaunch {
  Memory ranks;   // Contiguous int64: (segments, columns). Each is below its line's length.
  Memory values;  // Contiguous: (segments, columns, 2).
};

}  // namespace serrate::detail
