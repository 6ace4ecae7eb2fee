// Quantiles. They are found by selection, in linear time.
#pragma once

#include "serrate/array.hpp"
#include "serrate/reductions.hpp"

namespace serrate {

/// The value at the fraction `q` of the sorted elements, interpolated linearly between two of them.
/// A NaN gives NaN, and so by default does nothing to select from. Integers give float64.
SERRATE_API Array quantile(const Array& x, double q, const ReduceOptions& options = {});
/// The quantile at 0.5.
SERRATE_API Array median(const Array& x, const ReduceOptions& options = {});

}  // namespace serrate
