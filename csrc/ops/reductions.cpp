// The reductions and softmax. Each is a composite of the primitive reductions (sum, product,
// maximum, minimum and the positions of the last two) and elementwise ops, which the fuser turns
// back into one step.
#include "serrate/reductions.hpp"

#include <array>
#include <cmath>
#include <limits>

#include "core/message.hpp"
#include "core/scalar.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/scatter_add.hpp"
#include "ops/quantile.hpp"
#include "serrate/math.hpp"
#include "serrate/quantiles.hpp"

namespace serrate {

using namespace detail;

namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// Attributes of every composite here. Its inputs are x, then whichever of the mask, the empty
// value and a parameter (the correction, or q) it has.
struct ReductionAttrs {
  AxisSet axes;
  DType dtype;
  bool keepdims;
  bool is_masked;
  bool has_empty;
  SERRATE_ATTRS(axes, dtype, keepdims, is_masked, has_empty)
};

// The float type in which a real result of `x` is accumulated.
DType working_dtype(const Array& x, DType result) {
  return x.dtype() == DType::float64 ? DType::float64 : compute_type(result);
}

// A composite's call, and the building blocks of its definition. Intermediate results keep the
// reduced axes with size 1.
class ReductionCall {
 public:
  explicit ReductionCall(const Call& call) : call_(call), attrs_(call.attrs.as<ReductionAttrs>()) {}

  Array input() const { return Array(call_.inputs[0]); }
  DType dtype() const { return attrs_.dtype; }
  DType working() const { return working_dtype(input(), dtype()); }
  Array widened() const { return converted(input(), working()); }
  Array parameter() const { return Array(call_.inputs.back()); }

  bool is_masked() const { return attrs_.is_masked; }
  // Whether it takes every row of each segment, in the dtype that a sum has by default.
  bool is_plain_segment_sum() const {
    const DType given = input().dtype();
    return input().is_ragged() && attrs_.axes == kRaggedAxis && !is_masked() && !attrs_.has_empty &&
           dtype() == (is_float(given) ? given : DType::int64);
  }
  // `x` where the mask selects, else `absent`.
  Array selected(const Array& x, Scalar absent) const {
    return is_masked() ? where(mask(), x, absent) : x;
  }
  Array reduce(Reducer reducer, const Array& x) const {
    return call(kReduce, {value_of(x)}, AlongAttrs{.axes = attrs_.axes, .reducer = reducer});
  }
  Array sum(const Array& x) const { return reduce(Reducer::sum, selected(x, 0)); }
  Array max(const Array& x) const { return reduce(Reducer::max, selected(x, lowest(x.dtype()))); }
  Array min(const Array& x) const { return reduce(Reducer::min, selected(x, highest(x.dtype()))); }
  // The input with -inf for what the mask leaves out. Its exponentials then need no mask, and a GPU
  // can sum them in the pass that finds the maximum.
  Array scores() const { return selected(widened(), -kInfinity); }
  Sample sample() const {
    return {input(), attrs_.axes, is_masked() ? std::optional(mask()) : std::nullopt, count()};
  }
  Array position() const { return call(kPosition, {call_.inputs[0]}, AlongAttrs{attrs_.axes}); }

  Array length() const { return call(kCount, {call_.inputs[0]}, AlongAttrs{attrs_.axes}); }
  Array count() const {
    if (!is_masked()) return length();
    const Array full_mask = call(kBroadcastLike, {call_.inputs[1], call_.inputs[0]});
    return reduce(Reducer::sum, converted(full_mask, DType::int64));
  }
  Array mean(const Array& x) const { return sum(x) / converted(count(), x.dtype()); }

  // The result in its dtype and shape. `empty=` replaces it where the count is 0.
  Array finish(const Array& result) const {
    return attrs_.has_empty ? finish(result, count() > 0, 0) : shaped(result);
  }
  // The same where `defined` is false, with `fallback` if there is no `empty=`.
  Array finish(const Array& result, const Array& defined, const Operand& fallback) const {
    const Array typed = from_accumulator(result, dtype());
    if (!attrs_.has_empty) return shaped(where(defined, typed, fallback));
    return shaped(where(defined, typed, Array(call_.inputs[is_masked() ? 2 : 1])));
  }

 private:
  Array mask() const { return Array(call_.inputs[1]); }
  Array shaped(const Array& result) const {
    const Array typed = from_accumulator(result, dtype());
    return attrs_.keepdims || attrs_.axes == 0 ? typed : remove_axes(typed, attrs_.axes);
  }

  const Call& call_;
  ReductionAttrs attrs_;
};

Array accumulated(const ReductionCall& r) { return in_accumulator(r.input(), r.dtype()); }

Array define_sum(const ReductionCall& r) {
  if (r.is_plain_segment_sum()) {
    const std::optional<Array> sums = sum_without_grouping(r.input());
    if (sums) return r.finish(insert_axes(*sums, kRaggedAxis));
  }
  return r.finish(r.sum(accumulated(r)));
}

Array define_prod(const ReductionCall& r) {
  return r.finish(r.reduce(Reducer::prod, r.selected(accumulated(r), 1)));
}

// As floats, large integers would be rounded before they cancel. Their sum in int64 is exact but
// for a multiple of 2^64, which the sum in floats is near enough to tell.
Array integer_total(const ReductionCall& r) {
  Array wrapped = converted(r.sum(converted(r.input(), DType::int64)), r.working());
  if (size_of(r.input().dtype()) < 4) return wrapped;  // It would take 2^47 rows to wrap.
  const Array period(scalar_value("mean", Scalar::huge_integer(0x1p64), r.working()));
  return wrapped + period * round((r.sum(r.widened()) - wrapped) / period);
}

Array define_mean(const ReductionCall& r) {
  if (is_float(r.input().dtype())) return r.finish(r.mean(r.widened()));
  return r.finish(integer_total(r) / converted(r.count(), r.working()));
}

Array define_max(const ReductionCall& r) {
  return r.finish(r.max(converted(r.input(), r.dtype())));
}
Array define_min(const ReductionCall& r) {
  return r.finish(r.min(converted(r.input(), r.dtype())));
}

// Each element's deviation from a number near the mean, scaled by a power of two so that the
// squares cannot overflow. A plain floating-point mean can be off by more than the data's spread,
// so the mean is taken after subtracting the maximum.
struct Deviations {
  Array scaled;
  Array scale;
};

Deviations float_deviations(const ReductionCall& r) {
  const Array x = r.widened();
  const Array top = r.max(x);
  const Array largest = maximum(top, -r.min(x));
  const Scalar limit = Scalar::huge_integer(x.dtype() == DType::float64 ? 0x1p1000 : 0x1p100);
  const Array scale = minimum(reciprocal(abs(largest - nextafter(largest, 0))), limit);
  const Array scaled = x * scale;
  const Array origin = top * scale;
  return {scaled - (origin + r.mean(scaled - origin)), scale};
}

// Integers are subtracted before they become floats. Unsigned arithmetic keeps the differences from
// overflowing.
Deviations integer_deviations(const ReductionCall& r) {
  const DType word = size_of(r.input().dtype()) == 8 ? DType::uint64 : DType::uint32;
  const Array gap = converted(r.max(r.input()), word) - converted(r.input(), word);
  const Array center = converted(round(r.mean(converted(gap, r.working()))), word);
  const Array size = converted(maximum(gap, center) - minimum(gap, center), r.working());
  const Array scale(scalar_value("var", 0x1p-32, r.working()));
  return {where(gap < center, size, -size) * scale, scale};
}

// The corrected two-pass algorithm: the sum of the deviations cancels the error in their center.
template <bool kRoot>
Array define_variance(const ReductionCall& r) {
  const auto [scaled, scale] =
      is_float(r.input().dtype()) ? float_deviations(r) : integer_deviations(r);
  const Array count = converted(r.count(), r.working());
  const Array freedom = count - r.parameter();
  const Array excess = r.sum(scaled);
  const Array variance = relu(r.sum(square(scaled)) - excess * (excess / count)) / freedom;
  const Array result = (kRoot ? sqrt(variance) : variance / scale) / scale;
  return r.finish(result, minimum(count, freedom) > 0, kNaN);
}

Array define_logsumexp(const ReductionCall& r) {
  const Array x = r.scores();
  const Array top = r.reduce(Reducer::max, x);
  const Array shift = where(isfinite(top), top, 0);  // inf - inf would be NaN.
  return r.finish(log(r.reduce(Reducer::sum, exp(x - shift))) + shift);
}

// Fused, a half value is rounded only where it is stored, and so may not equal its own extreme.
Array rounded(const Array& x) { return is_half(x.dtype()) ? astype(x, DType::float32) : x; }

// With a mask, no sentinel can replace the excluded rows, since a selected row may hold the same
// value. So a second pass finds the first selected row that equals the extreme or is NaN.
template <bool kLargest>
Array define_arg_extreme(const ReductionCall& r) {
  constexpr std::int64_t kNone = std::numeric_limits<std::int64_t>::max();
  const Array x = rounded(r.input());
  if (!r.is_masked()) return r.finish(r.reduce(kLargest ? Reducer::argmax : Reducer::argmin, x));
  Array wins = equal(x, kLargest ? r.max(x) : r.min(x));
  if (is_float(x.dtype())) wins = wins | isnan(x);
  const Array first = r.min(where(wins, r.position(), kNone));
  return r.finish(first, first < kNone, -1 - r.length());
}

Array define_quantile(const ReductionCall& r) {
  const Sample sample = r.sample();
  const Array result = interpolated_quantile(sample, r.parameter());
  return r.finish(converted(result, compute_type(r.dtype())), sample.count > 0, kNaN);
}

Array define_quantile_weights(const ReductionCall& r) {
  return converted(weights_in_quantile(r.sample(), r.parameter()), r.dtype());
}

Array define_softmax(const ReductionCall& r) {
  const Array x = r.scores();
  const Array weights = exp(x - r.reduce(Reducer::max, x));
  return converted(r.selected(weights * reciprocal(r.reduce(Reducer::sum, weights)), 0), r.dtype());
}

Array define_log_softmax(const ReductionCall& r) {
  const Array x = r.scores();
  const Array shifted = x - r.reduce(Reducer::max, x);
  const Array total = r.reduce(Reducer::sum, exp(shifted));
  return converted(r.selected(shifted - log(total), -kInfinity), r.dtype());
}

Value infer_normalized(const Call& call) {
  const auto attrs = call.attrs.as<ReductionAttrs>();
  if (attrs.is_masked) check_broadcasts_to(call.op.name, call.inputs[1], call.inputs[0]);
  return spec_like(call.input(0), attrs.dtype);
}

Value infer_reduced(const Call& call) {
  const auto attrs = call.attrs.as<ReductionAttrs>();
  Value result = reduced_spec(infer_normalized(call), attrs.axes, attrs.dtype);
  if (attrs.keepdims) return result;
  return spec(squeezed(call.input(0).shape, attrs.axes), result.dtype, result.device,
              result.segments);
}

// An empty segment has a defined extreme, but an empty dense axis has none.
Value infer_extreme(const Call& call) {
  const Value& x = call.input(0);
  const auto attrs = call.attrs.as<ReductionAttrs>();
  const bool by_segment = x.is_ragged() && has(attrs.axes, x.ragged_axes());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (has(attrs.axes, axis) && x.shape[axis] == 0 && !by_segment && !attrs.has_empty) {
      fail<ValueError>(call.op.name, ": axis ", axis, " of shape ", format_shape(x.shape),
                       " is empty, so there is no result. Pass empty= to choose one.");
    }
  }
  return infer_reduced(call);
}

template <Array (*kDefine)(const ReductionCall&)>
constexpr Primitive composite(std::string_view name, Value (*infer)(const Call&) = infer_reduced) {
  return {.name = name, .role = Role::composite, .infer = infer, .expand = [](const Call& call) {
            return kDefine(ReductionCall(call));
          }};
}

constexpr Primitive kSum = composite<define_sum>("sum");
constexpr Primitive kProd = composite<define_prod>("prod");
constexpr Primitive kMean = composite<define_mean>("mean");
constexpr Primitive kMax = composite<define_max>("max", infer_extreme);
constexpr Primitive kMin = composite<define_min>("min", infer_extreme);
constexpr Primitive kAny = composite<define_max>("any");
constexpr Primitive kAll = composite<define_min>("all");
constexpr Primitive kVar = composite<define_variance<false>>("var");
constexpr Primitive kStd = composite<define_variance<true>>("std");
constexpr Primitive kLogsumexp = composite<define_logsumexp>("logsumexp");
constexpr Primitive kArgmax = composite<define_arg_extreme<true>>("argmax", infer_extreme);
constexpr Primitive kArgmin = composite<define_arg_extreme<false>>("argmin", infer_extreme);
constexpr Primitive kQuantile = composite<define_quantile>("quantile");
constexpr Primitive kMedian = composite<define_quantile>("median");
constexpr Primitive kQuantileWeights = [] {
  Primitive op = composite<define_quantile_weights>("quantile_weights", infer_normalized);
  op.stops_gradient = true;
  return op;
}();
constexpr Primitive kSoftmax = composite<define_softmax>("softmax", infer_normalized);
constexpr Primitive kLogSoftmax = composite<define_log_softmax>("log_softmax", infer_normalized);

Array checked_mask(std::string_view op, const Array& mask, const Array& x) {
  if (mask.dtype() != DType::boolean) {
    fail<TypeError>(op, ": where= must be a bool mask, got ", mask.dtype(), ".");
  }
  const bool selects_rows = mask.is_ragged() && mask.ndim() == first_trailing_axis(mask) &&
                            x.is_ragged() && x.ndim() > mask.ndim();
  return selects_rows ? padded_to_rank(mask, x.ndim()) : mask;
}

// An axis before a ragged one can only be reduced together with that.
void check_reducible(std::string_view op, const Value& x, AxisSet axes) {
  for (int axis = 0; axis < x.ragged_axes(); ++axis) {
    if (!has(axes, axis) || has(axes, axis + 1)) continue;
    fail<ValueError>(op, ": segments differ in length, so axis ", axis, " of ragged shape ",
                     format_shape(x.shape), " can only be reduced together with ",
                     format_axes(axes_between(axis + 1, x.first_trailing_axis())), ".");
  }
}

Array reduce(const Primitive& op, const Array& x, const ReduceOptions& options, DType dtype,
             const ValuePtr& parameter = nullptr) {
  const AxisSet axes = checked_axes(op.name, options.axis, x.ndim());
  check_reducible(op.name, *value_of(x), axes);
  Inputs inputs = {value_of(x)};
  if (options.where) inputs.push_back(value_of(checked_mask(op.name, *options.where, x)));
  if (options.empty) {
    check_holds(op.name, "the empty value", dtype, *options.empty);
    inputs.push_back(scalar_value(op.name, *options.empty, dtype));
  }
  if (parameter) inputs.push_back(parameter);
  return call(op, inputs,
              ReductionAttrs{.axes = axes,
                             .dtype = dtype,
                             .keepdims = options.keepdims,
                             .is_masked = options.where.has_value(),
                             .has_empty = options.empty.has_value()});
}

Array accumulate(const Primitive& op, const Array& x, const ReduceOptions& options) {
  return reduce(op, x, options, options.dtype.value_or(total_dtype(x.dtype())));
}

Array reduce_real(const Primitive& op, const Array& x, const ReduceOptions& options) {
  return reduce(op, x, options, real_dtype(x.dtype()));
}

Array moment(const Primitive& op, const Array& x, const ReduceOptions& options) {
  const DType dtype = options.dtype.value_or(real_dtype(x.dtype()));
  if (!is_float(dtype)) fail<TypeError>(op.name, ": dtype= must be a float type, got ", dtype, ".");
  if (&op == &kMean) return reduce(op, x, options, dtype);
  const Scalar correction = options.correction == 0 ? Scalar(0) : Scalar(options.correction);
  return reduce(op, x, options, dtype, scalar_value(op.name, correction, working_dtype(x, dtype)));
}

ValuePtr checked_q(std::string_view op, const Array& x, double q) {
  if (std::isnan(q) || q < 0 || q > 1) {
    fail<ValueError>(op, ": q must be one number from 0 to 1, got ", format_scalar(q), ".");
  }
  return scalar_value(op, q, interpolation_dtype(x.device()));
}

Array reduce_to_quantile(const Primitive& op, const Array& x, double q,
                         const ReduceOptions& options) {
  const DType dtype = is_float(x.dtype()) ? x.dtype() : DType::float64;
  return reduce(op, x, options, dtype, checked_q(op.name, x, q));
}

}  // namespace

AxisSet detail::checked_axes(std::string_view op, const Axes& axes, std::int64_t rank) {
  const auto& list = axes.list();
  return list ? checked_axes(op, *list, rank) : first_axes(rank);
}

Array detail::in_accumulator(const Array& x, DType dtype) {
  return converted(converted(x, dtype), compute_type(total_dtype(dtype)));
}

Array detail::from_accumulator(const Array& total, DType dtype) {
  if (total.dtype() != DType::float32 || !is_half(dtype)) return converted(total, dtype);
  return call(kCast, {value_of(total)}, CastAttrs{dtype, CastRounding::deferred});
}

using Options = const ReduceOptions&;

Array sum(const Array& x, Options options) { return accumulate(kSum, x, options); }
Array prod(const Array& x, Options options) { return accumulate(kProd, x, options); }
Array mean(const Array& x, Options options) { return moment(kMean, x, options); }
Array max(const Array& x, Options options) { return reduce(kMax, x, options, x.dtype()); }
Array min(const Array& x, Options options) { return reduce(kMin, x, options, x.dtype()); }
Array var(const Array& x, Options options) { return moment(kVar, x, options); }
Array std(const Array& x, Options options) { return moment(kStd, x, options); }
Array logsumexp(const Array& x, Options options) { return reduce_real(kLogsumexp, x, options); }
Array any(const Array& x, Options options) { return reduce(kAny, x, options, DType::boolean); }
Array all(const Array& x, Options options) { return reduce(kAll, x, options, DType::boolean); }
Array argmax(const Array& x, Options options) { return reduce(kArgmax, x, options, DType::int64); }
Array argmin(const Array& x, Options options) { return reduce(kArgmin, x, options, DType::int64); }

Array median(const Array& x, Options options) {
  return reduce_to_quantile(kMedian, x, 0.5, options);
}

Array quantile(const Array& x, double q, Options options) {
  return reduce_to_quantile(kQuantile, x, q, options);
}

Array detail::quantile_weights(const Array& x, double q, Options options) {
  return reduce(kQuantileWeights, x, options, compute_type(x.dtype()), checked_q("quantile", x, q));
}

Array softmax(const Array& x, const Axes& axis, const std::optional<Array>& where) {
  return reduce_real(kSoftmax, x, {.axis = axis, .where = where});
}

Array log_softmax(const Array& x, const Axes& axis, const std::optional<Array>& where) {
  return reduce_real(kLogSoftmax, x, {.axis = axis, .where = where});
}

}  // namespace serrate
