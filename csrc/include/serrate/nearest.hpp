#pragma once

#include <cstdint>

#include "serrate/array.hpp"
#include "serrate/sorting.hpp"

namespace serrate {

enum class Metric : std::uint8_t {
  sqeuclidean,  ///< The smallest sums of squared differences.
  dot,          ///< The largest dot products.
};

struct NearestOptions {
  Metric metric = Metric::sqeuclidean;
};

/// For each row of `a`, the `k` nearest rows of its segment of `b`: the best first, the lowest
/// index among ties, and NaN last. Both are (B, kRagged, D) or dense, and the results are like `a`
/// with k for D. A missing neighbour has the value inf, or -inf for `dot`, and the index
/// -(length + 1).
SERRATE_API TopK<Array> nearest(const Array& a, const Array& b, std::int64_t k = 1,
                                const NearestOptions& options = {});

}  // namespace serrate
