#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "serrate/array.hpp"
#include "serrate/reductions.hpp"

namespace serrate {

/// Python's start:stop:step.
struct Slice {
  std::optional<std::int64_t> start = {};
  std::optional<std::int64_t> stop = {};
  std::int64_t step = 1;
};
struct NewAxis {};
struct Ellipsis {};
/// An array holds integer ids, or is a bool mask.
using Index = std::variant<std::int64_t, Slice, NewAxis, Ellipsis, Array>;

/// Indexing as in NumPy, except that a mask must be the only array among the indices. It gives a
/// view unless there is an array, a step between segments, or anything but ':' on a ragged axis.
SERRATE_API Array index(const Array& x, const std::vector<Index>& indices);

/// Writes `source`, converted and broadcast, into `target`, as if it had been copied first.
SERRATE_API void assign(const Array& target, const Operand& source);
/// The same for the elements that `index` would give. Where ids repeat, the last one counts.
SERRATE_API void assign_at(const Array& target, const std::vector<Index>& indices,
                           const Operand& source);

/// A row-major copy with the same bits.
SERRATE_API Array copy(const Array& x);

/// One size may be -1. It gives a view where it can; `copy` demands or forbids a copy. A Ragged has
/// its rows reshaped: its shape starts with B or -1, and a kRagged for each ragged axis.
SERRATE_API Array reshape(const Array& x, const Shape& shape, std::optional<bool> copy = {});
/// A read-only view.
SERRATE_API Tensor broadcast_to(const Tensor& x, const Shape& shape);

// A Ragged takes these on its trailing axes.
SERRATE_API Array permute_dims(const Array& x, const Shape& axes);
SERRATE_API Array expand_dims(const Array& x, const Shape& axes);
SERRATE_API Array squeeze(const Array& x, const Shape& axes);

/// A view in which `axis` and the ragged axis after it are one. For axis 0 that is `x.values()`.
SERRATE_API Array merge_axes(const Ragged& x, std::int64_t axis);

/// A reversed copy. On a ragged axis each segment is reversed.
SERRATE_API Array flip(const Array& x, const Axes& axis = {});

}  // namespace serrate
