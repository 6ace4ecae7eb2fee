// Rearranging and repeating elements, as the Array API standard defines it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "serrate/array.hpp"
#include "serrate/reductions.hpp"

namespace serrate {

// These give views. A Ragged takes the first three on its trailing axes.
SERRATE_API Array moveaxis(const Array& x, const Shape& source, const Shape& destination);
SERRATE_API Array matrix_transpose(const Array& x);
SERRATE_API std::vector<Array> unstack(const Array& x, std::int64_t axis = 0);
SERRATE_API std::vector<Tensor> broadcast_arrays(const std::vector<Tensor>& arrays);
/// A grid with an axis for each vector. If it is `cartesian`, the first two are swapped.
SERRATE_API std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors, bool cartesian = true);

/// Shifts along each axis, and brings back at one end what leaves the other. There is one shift, or
/// one for each axis. Without axes it rolls all elements as one sequence.
SERRATE_API Array roll(const Array& x, const Shape& shifts, const Axes& axis = {});
/// Repeats each entry along a dense axis: a number of times, or as a tensor says for each. Without
/// an axis it repeats all elements as one sequence.
SERRATE_API Array repeat(const Array& x, const Operand& repeats,
                         std::optional<std::int64_t> axis = {});
/// Repeats the whole of `x` along its last axes.
SERRATE_API Tensor tile(const Tensor& x, const Shape& repetitions);

struct DiffOptions {
  std::int64_t axis = -1;
  std::int64_t n = 1;                 ///< How many times to take differences.
  std::optional<Array> prepend = {};  ///< Joined to `x` first, as is the next.
  std::optional<Array> append = {};
};

/// x[t + 1] - x[t] along an axis, or for bools whether they differ.
SERRATE_API Array diff(const Array& x, const DiffOptions& options = {});

}  // namespace serrate
