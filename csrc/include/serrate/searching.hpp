// Finding elements, as the Array API standard defines it. Positions and counts are int64.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "serrate/array.hpp"
#include "serrate/packing.hpp"
#include "serrate/reductions.hpp"

namespace serrate {

SERRATE_API Array count_nonzero(const Array& x, const Axes& axis = {}, bool keepdims = false);
/// For each axis, the index of every element that is not zero, in row-major order.
SERRATE_API std::vector<Tensor> nonzero(const Tensor& x);

/// Where each value would go in a vector that is sorted, or that `sorter` sorts: on that side of
/// any that equal it. A Ragged is searched segment by segment, along the first axis of `values`.
SERRATE_API Array searchsorted(const Array& sorted, const Operand& values, Side side = Side::left,
                               const std::optional<Array>& sorter = {});
/// Whether each element of `x` equals any of `set`, or with `invert` none. A Ragged set is
/// searched segment by segment, along the first axis of `x`.
SERRATE_API Array isin(const Operand& x, const Operand& set, bool invert = false);

template <class T>
struct Unique {
  T values;           ///< Rising. Every NaN is a value of its own.
  T indices;          ///< The flat index at which each first occurs.
  T inverse_indices;  ///< Which value each element is, in the shape of the input.
  T counts;
};

template <class T>
struct UniqueCounts {
  T values;
  T counts;
};

SERRATE_API Unique<Tensor> unique_all(const Tensor& x);
SERRATE_API Tensor unique_values(const Tensor& x);
/// With an axis, these take a vector, or a (B, kRagged), for which each result is a Ragged.
SERRATE_API Array unique_values(const Array& x, std::optional<std::int64_t> axis);
SERRATE_API UniqueCounts<Array> unique_counts(const Array& x,
                                              std::optional<std::int64_t> axis = {});

}  // namespace serrate
