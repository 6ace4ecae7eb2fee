// The window family: a reduction of the last `size` rows up to each row of a segment.
#pragma once

#include <cstdint>

#include "program/launch.hpp"
#include "serrate/scans.hpp"

namespace serrate::detail {

// `from` and `to` are contiguous (total, width), with at least one element, and do not overlap. A
// result depends on no row outside its window, and its bits only on the window's position and size.
struct WindowLaunch : Segmentation {
  RollingOp op;
  DType dtype;  // float32, float64, or but for a mean int64 or uint64.
  std::int64_t size;
  std::int64_t width;
  Memory from;
  Memory to;
};

}  // namespace serrate::detail
