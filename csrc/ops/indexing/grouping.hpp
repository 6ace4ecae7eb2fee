// What group_by shares with bincount, and with the bindings.
#pragma once

#include <cstdint>
#include <string_view>

#include "serrate/array.hpp"

namespace serrate::detail {

// Throws unless the ids are a vector of integers, and the count is not negative.
void check_id_vector(std::string_view op, const Tensor& ids, std::int64_t count = 0);
// A spec like `rows`, but with `count` of them, which is a scalar.
Array blank_groups(const Array& rows, const Array& count);
// 0, 1, ... for the segments of a grouping's order.
Tensor group_numbers(const Ragged& order);

}  // namespace serrate::detail
