// A quantile lies between two neighbours in sorted order. An engine selects those, and elementwise
// ops do the rest.
#include "ops/quantile.hpp"

#include <limits>

#include "core/scalar.hpp"
#include "ops/order_statistics.hpp"
#include "program/engine.hpp"
#include "serrate/math.hpp"

namespace serrate::detail {
namespace {

// Where a quantile lies in sorted order.
struct QuantilePlace {
  Array rank;      // Of the lower neighbour.
  Array fraction;  // Of the way to the upper one. It is below 1.
};

QuantilePlace place_of_quantile(const Sample& sample, const Array& q) {
  const Array last = maximum(sample.count - 1, 0);
  const Array place = converted(last, q.dtype()) * q;
  const Array whole = floor(place);
  // The test keeps an exact place exact, even if the product is fused into the subtraction.
  return {minimum(converted(whole, DType::int64), last), where(place > whole, place - whole, 0)};
}

// The elements in a compute type. Those that are left out sort last, where no rank reaches them.
Array keys_of_sample(const Sample& sample) {
  const Array& x = sample.x;
  // Fused, a half value may not have been rounded yet. astype rounds it.
  const Array keys =
      is_half(x.dtype()) ? astype(x, DType::float32) : converted(x, compute_type(x.dtype()));
  return sample.mask ? where(*sample.mask, keys, highest(keys.dtype())) : keys;
}

// As NumPy does, it starts from the nearer end, so the result stays between the two. If the gap is
// not finite, then an end is infinite or their signs differ, and a weighted sum cannot overflow.
Array interpolate(const Array& lower, const Array& upper, const Array& fraction) {
  const Array gap = upper - lower;
  const Array rest = 1 - fraction;
  const Array near = where(fraction < 0.5, lower + gap * fraction, upper - gap * rest);
  const Array between = where(isfinite(gap), near, lower * rest + upper * fraction);
  return where(equal(fraction, 0) | equal(lower, upper), lower, between);
}

// The low bits of a 64-bit integer that is too large for a float64 to hold them.
Array inexact_bits(const Array& x) {
  return where(abs(converted(x, DType::float64)) < 0x1p53, 0, x & 0x7ff);
}

}  // namespace

DType interpolation_dtype(Device device) {
  return engine_of(device).has_float64 ? DType::float64 : DType::float32;
}

Array interpolated_quantile(const Sample& sample, const Array& q) {
  const QuantilePlace place = place_of_quantile(sample, q);
  const auto [lower, upper] = order_statistics(keys_of_sample(sample), sample.axes, place.rank);
  const auto between = [&](const Array& a, const Array& b) {
    return interpolate(converted(a, q.dtype()), converted(b, q.dtype()), place.fraction);
  };
  if (is_float(lower.dtype()) || size_of(lower.dtype()) < 8) return between(lower, upper);
  const Array lower_bits = inexact_bits(lower);
  const Array upper_bits = inexact_bits(upper);
  return between(lower - lower_bits, upper - upper_bits) + between(lower_bits, upper_bits);
}

// Of equal elements, the neighbours are those that a stable sort would pick. So a second selection
// runs on keys that keep the order around the neighbours, and tell ties apart by their position.
Array weights_in_quantile(const Sample& sample, const Array& q) {
  constexpr std::int64_t kUpper = std::int64_t{1} << 62;
  constexpr std::int64_t kBeyond = std::numeric_limits<std::int64_t>::max();
  const auto [rank, fraction] = place_of_quantile(sample, q);
  const Array x = keys_of_sample(sample);
  const Neighbours values = order_statistics(x, sample.axes, rank);
  const Array position = positions_along(x, sample.axes);
  const Array from_upper = where(equal(x, values.upper), position + kUpper, kBeyond);
  Array keys = where(x < values.lower, -1, where(equal(x, values.lower), position, from_upper));
  if (sample.mask) keys = where(*sample.mask, keys, kBeyond);
  const Neighbours chosen = order_statistics(keys, sample.axes, rank);
  const Array weights =
      where(equal(keys, chosen.lower), 1 - fraction, where(equal(keys, chosen.upper), fraction, 0));

  // As for a maximum, the NaNs share the gradient of the NaN that they cause.
  const Array is_nan = isnan(x);
  const Array nans =
      call(kReduce, {value_of(converted(is_nan, q.dtype()))}, AlongAttrs{sample.axes});
  return where(is_nan, reciprocal(nans), where(keys < kBeyond, weights, 0));
}

}  // namespace serrate::detail
