// Gather and scatter, which all indexing that copies is built on. Each is the other's gradient.
//
// The first `leading` axes of the indexed array, flattened, number its rows. The other axes are a
// row's shape. Ids are int64, on the same device, and either in range or negative, which selects no
// row. Arithmetic on ids must pass a negative one through unchanged, since it may be kBadId.
#pragma once

#include <cstdint>
#include <span>

#include "serrate/array.hpp"

namespace serrate::detail {

// What the caller guarantees about the ids. Stronger guarantees allow a cheaper scatter.
enum class Coverage : std::uint8_t {
  any,
  distinct,  // No row is named twice.
  complete,  // Every row is named once.
  single,  // One row is selected along the last leading axis, for each index of the axes before it.
};

// The rows that the ids name, in the shape of the ids. A negative id gives zeros, or NaN if it is
// kBadId.
Array gather(const Array& source, const Array& ids, int leading, Coverage coverage);
// Scatter-add: an array shaped like `like`, in which each row is the sum of the `rows` whose ids
// name it.
Array scatter(const Array& rows, const Array& ids, const Array& like, int leading,
              Coverage coverage);

struct ScatterPart {
  Array rows;
  Array ids;
};
// The same for several parts, which between them name every row once.
Array scatter_parts(std::span<const ScatterPart> parts, const Array& like, int leading);

// For each of `count` rows, which is a scalar, the flat indices of the ids that name it, rising.
Ragged ids_by_row(const Array& ids, const Array& count);

}  // namespace serrate::detail
