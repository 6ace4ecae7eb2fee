// The reading of a key, the list of indices in `x[key]`, which reads and writes share.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "serrate/views.hpp"

namespace serrate::detail {

// A key after its integers, slices and new axes have been applied.
struct Pick {
  Array view;
  // What its arrays pick from the view's axes from `axis` up to `end`: a mask of their shape, or
  // ids that count along them in row-major order. Ids along several axes have been checked.
  std::optional<Array> by = {};
  int axis = 0;
  int end = 0;
};

// Expands the ellipsis, or pads the end, with full slices so that every axis has an index.
std::vector<Index> spelled_out(const Array& x, std::vector<Index> indices);

// For the spelled-out indices of the dense axes from `axis` on.
Pick pick_axes(Array x, int axis, std::span<const Index> indices);

// Checks a spelled-out key that keeps the batch axis, and returns its indices of the trailing axes.
// Before them is an index for each of the other axes, but that the first may be a mask of several.
std::span<const Index> trailing_indices(const Ragged& x, std::span<const Index> indices);

}  // namespace serrate::detail
