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
using Index = std::variant<std::int64_t, Slice, NewAxis, Ellipsis>;

/// Basic indexing, which gives a view. A Ragged takes an integer or a slice of step 1 for its
/// segments; unless that is an integer, its ragged axis stays whole.
SERRATE_API Array index(const Array& x, const std::vector<Index>& indices);

/// Writes `source`, converted and broadcast, into `target`, as if it had been copied first.
SERRATE_API void assign(const Array& target, const Operand& source);

/// A row-major copy with the same bits.
SERRATE_API Array copy(const Array& x);

/// One size may be -1. It gives a view where it can; `copy` demands or forbids a copy.
SERRATE_API Tensor reshape(const Tensor& x, const Shape& shape, std::optional<bool> copy = {});
/// A read-only view.
SERRATE_API Tensor broadcast_to(const Tensor& x, const Shape& shape);

// A Ragged takes these on its trailing axes.
SERRATE_API Array permute_dims(const Array& x, const Shape& axes);
SERRATE_API Array expand_dims(const Array& x, const Shape& axes);
SERRATE_API Array squeeze(const Array& x, const Shape& axes);
/// A reversed copy.
SERRATE_API Array flip(const Array& x, const Axes& axis = {});

}  // namespace serrate
