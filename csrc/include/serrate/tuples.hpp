// Tuples of rows within each segment, in the order of Python's itertools. A result has one batch
// for each member of a tuple, and they share their segments. More tuples than the device has room
// for throw MemoryError before any is made.
#pragma once

#include <cstdint>
#include <vector>

#include "serrate/array.hpp"

namespace serrate {

/// Every choice of `n` different rows of a segment, with rising positions.
SERRATE_API std::vector<Ragged> combinations(const Ragged& batch, std::int64_t n = 2);
/// Every row of a segment of `a` with every row of that segment of `b`, which changes faster.
SERRATE_API std::vector<Ragged> cartesian(const Ragged& a, const Ragged& b);

}  // namespace serrate
