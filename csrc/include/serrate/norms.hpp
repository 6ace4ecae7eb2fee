// Normalization over the last axis, which must be dense.
//
// `weight` and `bias` have shape (D,), where D is the size of that axis. The result has the dtype
// of `x`, or float32 for integers, and half types are computed in float32. A row is all NaN if it
// has an element that is not finite, or if its sum of squares overflows.
#pragma once

#include <optional>

#include "serrate/array.hpp"

namespace serrate {

inline constexpr double kLayerNormEps = 1e-5;
inline constexpr double kRmsNormEps = 1e-6;

/// (x - mean(x)) / sqrt(var(x) + eps) * weight + bias.
SERRATE_API Array layer_norm(const Array& x, const std::optional<Array>& weight = {},
                             const std::optional<Array>& bias = {}, double eps = kLayerNormEps);
/// x / sqrt(mean(x * x) + eps) * weight.
SERRATE_API Array rms_norm(const Array& x, const std::optional<Array>& weight = {},
                           double eps = kRmsNormEps);

}  // namespace serrate
