// The arithmetic of quantiles, from which reductions.cpp makes the ops.
#pragma once

#include <optional>

#include "ops/internal.hpp"

namespace serrate::detail {

// The elements that a quantile is taken of: those of `x` along `axes` that the mask selects.
struct Sample {
  Array x;
  AxisSet axes;
  std::optional<Array> mask;
  Array count;
};

// The dtype of q, and of the results below: float64, if the device has it.
DType interpolation_dtype(Device device);

// It has size 1 on the axes, and is anything where the count is 0.
Array interpolated_quantile(const Sample& sample, const Array& q);
// The derivative of that by each element.
Array weights_in_quantile(const Sample& sample, const Array& q);

// The same as one op, for the gradient rule. It takes `axis` and `where` from the options.
Array quantile_weights(const Array& x, double q, const ReduceOptions& options);

}  // namespace serrate::detail
