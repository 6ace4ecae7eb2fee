// The public op, which turns its options into the inputs of a primitive, and its backward pass.
#include "serrate/attention.hpp"

#include <algorithm>
#include <cmath>

#include "core/message.hpp"
#include "graph/results.hpp"
#include "ops/attention/dropout.hpp"
#include "ops/attention/primitives.hpp"
#include "ops/attention/trace_formula.hpp"
#include "ops/index_math.hpp"
#include "ops/nesting.hpp"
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

AttentionAttrs attrs_for(const Formula& formula) { return {&formula, formula.digest}; }

// Traces the score and dropout, if there is either, and appends their operands to `inputs`.
AttentionAttrs add_formula(const Array& q, const OuterAxes& outer, const AttentionOptions& options,
                           Inputs& inputs) {
  if (!options.score && options.dropout == 0) return {};
  // Ops on bad operands would give errors of their own.
  check_attention({kAttention, inputs, {}});
  const DropoutRate rate = dropout_rate(kAttentionName, options.dropout, q.dtype());
  ValuePtr seeds;
  if (options.dropout != 0) {
    if (!options.seed) fail<ValueError>(kAttentionName, ": dropout needs a seed.");
    const Array segments = outer.count() > 0 ? outer.entries() : blank_axes(q, 0, 1);
    seeds = value_of(segment_keys(kAttentionName, *options.seed, segments));
  }
  const auto of_pair = [&](const Pair& pair) {
    PairResults results;
    if (pair.seed) results.dropout = dropout_factor(pair, rate);  // The score may write to `pair`.
    if (options.score) {
      results.score =
          as_score(options.score(pair.score, pair.head, pair.query, pair.key), pair.score);
    }
    return results;
  };
  return attrs_for(trace_formula(of_pair, *value_of(q), seeds, inputs));
}

}  // namespace

Attended<Array> attention_with_logsumexp(const Array& q, const Array& k, const Array& v,
                                         const AttentionOptions& options) {
  const auto [left, right] = window_bounds(options);
  const OuterAxes outer(kAttentionName, std::array{q, k, v});
  const Array queries = outer.strip(q);
  Inputs inputs = {value_of(queries),
                   value_of(outer.strip(k)),
                   value_of(outer.strip(v)),
                   attention_scale(q, options.scale),
                   integer(left),
                   integer(right)};
  const AttentionAttrs attrs = add_formula(queries, outer, options, inputs);
  const Inputs results = apply_for_results(kAttention, inputs, attrs);
  return {outer.restore(Array(results[0])), outer.restore(Array(results[1]))};
}

Array attention(const Array& q, const Array& k, const Array& v, const AttentionOptions& options) {
  return attention_with_logsumexp(q, k, v, options).out;
}

// A score is traced again from its Formula, since what the user's function captures may have
// changed.
Inputs detail::attention_gradients(const Call& forward, const Inputs& pullback,
                                   const Differentiate& differentiate) {
  Inputs inputs = forward.inputs;
  auto attrs = forward.attrs.as<AttentionAttrs>();
  if (const Formula* formula = attrs.formula; formula != nullptr && formula->score >= 0) {
    const auto operands = std::span(forward.inputs).subspan(kFirstOperand);
    const auto with_slope = [&](Pair pair) {
      PairResults results;
      const auto score = [&](const Array& s) {
        pair.score = s;
        results = evaluate(*formula, pair, operands);
        return results.score.value();  // NOLINT(*-unchecked-optional-access)
      };
      const Array slope = differentiate(score, Array(pair.score));
      results.slope = as_score(slope, pair.score);
      return results;
    };
    inputs = {forward.inputs.begin(), forward.inputs.begin() + kFirstOperand};
    const ValuePtr seeds = formula->dropout >= 0 ? operands[0] : nullptr;
    attrs = attrs_for(trace_formula(with_slope, forward.input(kQueries), seeds, inputs));
  }
  for (const ValuePtr& each : pullback) inputs.push_back(each);
  return apply_for_results(kAttentionGradients, inputs, attrs);
}

}  // namespace serrate
