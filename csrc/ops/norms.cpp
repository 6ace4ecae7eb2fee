// layer_norm and rms_norm, as composites of sums over the last axis and elementwise ops.
#include "serrate/norms.hpp"

#include <cmath>

#include "core/message.hpp"
#include "core/scalar.hpp"
#include "ops/internal.hpp"
#include "serrate/math.hpp"

namespace serrate {

using namespace detail;

namespace {

// The inputs are x and eps, then whichever of the weight and the bias there are.
struct NormAttrs {
  bool has_weight;
  bool has_bias;
  SERRATE_ATTRS(has_weight, has_bias)
};
constexpr int kFirstParameter = 2;

Value infer_norm(const Call& call) {
  const std::string_view op = call.op.name;
  const Value& x = call.input(0);
  if (x.rank() == 0) fail<ValueError>(op, ": x needs an axis to normalize over, got shape ().");
  if (x.shape.back() == kRagged) {
    fail<ValueError>(op, ": the last axis must be dense, but in shape ", format_shape(x.shape),
                     " it is the ragged one. To normalize each segment, use mean and var with "
                     "axis=",
                     x.ragged_axes(), " and keepdims=True.");
  }
  common_device(op, call.inputs);
  for (int i = kFirstParameter; i < std::ssize(call.inputs); ++i) {
    const Value& parameter = call.input(i);
    if (parameter.rank() == 1 && !differ(parameter.shape[0], x.shape.back())) continue;
    const bool is_weight = i == kFirstParameter && call.attrs.as<NormAttrs>().has_weight;
    fail<ValueError>(op, ": the ", is_weight ? "weight" : "bias", " must have shape ",
                     format_shape(Dims{x.shape.back()}), ", for the last axis of shape ",
                     format_shape(x.shape), ", got ", format_shape(parameter.shape), ".");
  }
  return spec_like(x, real_dtype(x.dtype));
}

Array row_mean(const Array& x) { return mean(x, {.axis = -1, .keepdims = true}); }

// The first term turns an overflow into NaN, which would otherwise pass for a row of zeros.
Array inverse_root(const Array& mean_square, const Array& eps) {
  return mean_square * 0 + rsqrt(relu(mean_square) + eps);
}

// Far from 0 a rounded mean can be off by as much as the row's spread. The mean of the deviations
// is that error, and one pass finds it along with their squares.
Array standardized(const Array& x, const Array& eps) {
  const Array deviations = x - row_mean(x);
  const Array error = row_mean(deviations);
  return (deviations - error) * inverse_root(row_mean(square(deviations)) - square(error), eps);
}

Array over_root_mean_square(const Array& x, const Array& eps) {
  return x * inverse_root(row_mean(square(x)), eps);
}

template <Array (*kNormalize)(const Array&, const Array&)>
Array expand_norm(const Call& norm) {
  const Array x(norm.inputs[0]);
  const Array eps(norm.inputs[1]);
  Array result = kNormalize(converted(x, eps.dtype()), eps);
  // The op converts the parameter as it loads it, where a cast would be a kernel of its own.
  const auto combine = [&](Op op, const ValuePtr& parameter) {
    result = call(kElementwise, {value_of(result), parameter}, ElementwiseAttrs{op, eps.dtype()});
  };
  const auto attrs = norm.attrs.as<NormAttrs>();
  if (attrs.has_weight) combine(Op::multiply, norm.inputs[kFirstParameter]);
  if (attrs.has_bias) combine(Op::add, norm.inputs.back());
  return converted(result, real_dtype(x.dtype()));
}

constexpr Primitive kLayerNorm{.name = "layer_norm",
                               .role = Role::composite,
                               .infer = infer_norm,
                               .expand = expand_norm<standardized>};
constexpr Primitive kRmsNorm{.name = "rms_norm",
                             .role = Role::composite,
                             .infer = infer_norm,
                             .expand = expand_norm<over_root_mean_square>};

Array normalized(const Primitive& op, const Array& x, const std::optional<Array>& weight,
                 const std::optional<Array>& bias, double eps) {
  if (!std::isfinite(eps) || eps < 0) {
    fail<ValueError>(op.name, ": eps must be finite and at least 0, got ", format_scalar(eps), ".");
  }
  Inputs inputs = {value_of(x), scalar_value(op.name, eps, compute_type(real_dtype(x.dtype())))};
  if (weight) inputs.push_back(value_of(*weight));
  if (bias) inputs.push_back(value_of(*bias));
  return call(op, inputs,
              NormAttrs{.has_weight = weight.has_value(), .has_bias = bias.has_value()});
}

}  // namespace

Array layer_norm(const Array& x, const std::optional<Array>& weight,
                 const std::optional<Array>& bias, double eps) {
  return normalized(kLayerNorm, x, weight, bias, eps);
}

Array rms_norm(const Array& x, const std::optional<Array>& weight, double eps) {
  return normalized(kRmsNorm, x, weight, std::nullopt, eps);
}

}  // namespace serrate
