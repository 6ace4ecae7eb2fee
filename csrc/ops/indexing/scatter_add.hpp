// The two ways to sum rows by ids that may repeat. Each always gives the same bits, and a sum
// depends only on its own rows. `count` is a scalar. These record ops, for a composite's expansion.
#pragma once

#include <optional>

#include "serrate/array.hpp"

namespace serrate::detail {

// The (count,) sums of the elements of `values`, which has the shape of `ids`, with no sort.
// Nothing if the device has no kernel for their dtype. Integers give int64.
std::optional<Array> add_elements(const Array& values, const Array& ids, const Array& count);

// The (count, ...) sums of `rows`, by sorting them into groups. Where the ids are far fewer than
// `count`, only those that occur get a group.
Array add_rows(const Array& rows, const Array& ids, const Array& count);

// The sum of each segment as a scatter-add, if `batch` is a vector that the same trace has grouped.
std::optional<Array> sum_without_grouping(const Array& batch);

}  // namespace serrate::detail
