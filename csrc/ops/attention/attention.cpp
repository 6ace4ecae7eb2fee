// The public op, which turns its options into the inputs of a primitive, and its backward pass.
#include "serrate/attention.hpp"

#include <algorithm>
#include <cmath>

#include "core/message.hpp"
#include "graph/results.hpp"
#include "ops/attention/primitives.hpp"
#include "ops/index_math.hpp"
#include "program/attention.hpp"

namespace serrate {

using namespace detail;

namespace {

// (q): a scalar, so that a trace does not depend on the width.
constexpr Primitive kDefaultScale{
    .name = "size",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const Dims& shape = call.input(0).shape;
          const std::int64_t width = shape.empty() ? 1 : std::max<std::int64_t>(shape.back(), 1);
          return *scalar_value(kAttentionName, std::pow(width, -0.5), DType::float64);
        },
    .shape_only = 0,
};

ValuePtr attention_scale(const Array& q, std::optional<double> scale) {
  if (!scale) return apply(kDefaultScale, {value_of(q)});
  if (!std::isfinite(*scale)) {
    fail<ValueError>(kAttentionName, ": the scale must be finite, got ", format_scalar(*scale),
                     ".");
  }
  return scalar_value(kAttentionName, *scale, DType::float64);
}

std::pair<std::int64_t, std::int64_t> window_bounds(const AttentionOptions& options) {
  const auto bound = [](std::optional<std::int64_t> given) {
    return std::clamp(given.value_or(kLargest), -kMaxAttentionLength, kMaxAttentionLength);
  };
  const std::int64_t left = bound(options.window.left);
  const std::int64_t right = options.causal ? 0 : bound(options.window.right);
  // Other libraries write -1 for no bound, which here would give zeros in silence.
  if (left + right < 0) {
    fail<ValueError>(kAttentionName, ": the window (", left, ", ", right,
                     ") holds no key. For no bound, pass None.");
  }
  return {left, right};
}

}  // namespace

Attended<Array> attention_with_logsumexp(const Array& q, const Array& k, const Array& v,
                                         const AttentionOptions& options) {
  const auto [left, right] = window_bounds(options);
  if (options.score || options.dropout != 0) {
    fail<ValueError>(kAttentionName, ": score and dropout are not supported.");
  }
  const Inputs inputs = {value_of(q),   value_of(k),
                         value_of(v),   attention_scale(q, options.scale),
                         integer(left), integer(right)};
  const Inputs results = apply_for_results(kAttention, inputs);
  return {Array(results[0]), Array(results[1])};
}

Array attention(const Array& q, const Array& k, const Array& v, const AttentionOptions& options) {
  return attention_with_logsumexp(q, k, v, options).out;
}

Inputs detail::attention_gradients(const Call& forward, const Inputs& pullback) {
  Inputs inputs = forward.inputs;
  for (const ValuePtr& each : pullback) inputs.push_back(each);
  return apply_for_results(kAttentionGradients, inputs);
}

}  // namespace serrate
