// Picking and joining rows. Negative ids count from the end. One out of range throws IndexError: at
// once on the CPU, and elsewhere by the same thread's next read to the host or synchronize. On a
// GPU it reads as NaN in floats. With a `fill`, it gives that instead, and no error.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "serrate/array.hpp"

namespace serrate {

/// The entries of `x` that integer ids name along an axis, which takes the ids' shape. Ragged ids
/// give a Ragged. Only for a vector may the axis be left out. Among segments, an id that a fill
/// excuses gives an empty one.
SERRATE_API Array take(const Array& x, const Array& ids, std::optional<std::int64_t> axis = {},
                       std::optional<Scalar> fill = {});
/// The ids have the rank of `x`, and broadcast against it on the other axes. On the ragged axis
/// they count within the segment, and the result is ragged only if they are.
SERRATE_API Array take_along_axis(const Array& x, const Array& ids, std::int64_t axis = -1,
                                  std::optional<Scalar> fill = {});

/// Python's start:stop in each segment. A bound is an integer, or a tensor with one for each.
SERRATE_API Ragged slice_segments(const Ragged& x, const std::optional<Operand>& start = {},
                                  const std::optional<Operand>& stop = {});

/// With a Ragged among the arrays, axis 0 joins batches, axis 1 joins segment by segment, and on a
/// trailing axis a dense (B, 1, ...) is repeated for each row. Without an axis it joins all
/// elements.
SERRATE_API Array concat(const std::vector<Array>& arrays, std::optional<std::int64_t> axis = 0);
/// Joins arrays of one shape along a new axis.
SERRATE_API Array stack(const std::vector<Array>& arrays, std::int64_t axis = 0);

}  // namespace serrate
