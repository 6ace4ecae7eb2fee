// Scans, and the reversal of each segment.
#include "serrate/scans.hpp"

#include "ops/adjoints.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/selection.hpp"
#include "serrate/creation.hpp"
#include "serrate/indexing.hpp"
#include "serrate/math.hpp"

namespace serrate {

using namespace detail;

namespace {

// The attributes of every scan.
struct ScanAttrs {
  int axis;
  bool reverse;
  DType dtype;  // Of the result.
  SERRATE_ATTRS(axis, reverse, dtype)
};

Value infer_scanned(const Call& call) {
  if (call.inputs.size() > 1) check_broadcasts_to(call.op.name, call.inputs[1], call.inputs[0]);
  return spec_like(call.input(0), call.attrs.as<ScanAttrs>().dtype);
}

// The first input, in the type that the result is accumulated in.
Array accumulated(const Call& call) {
  return in_accumulator(Array(call.inputs[0]), call.attrs.as<ScanAttrs>().dtype);
}

Array scanned(const Call& call, Op op, const Inputs& inputs) {
  const auto attrs = call.attrs.as<ScanAttrs>();
  return detail::call(kScan, inputs, AlongAttrs{only(attrs.axis), op, attrs.reverse});
}

template <Op kOp>
Array define_cumulative(const Call& call) {
  return scanned(call, kOp, {value_of(accumulated(call))});
}

// Reverses the order of values exactly, and is its own inverse.
Array mirrored(const Array& x) { return is_float(x.dtype()) ? -x : bitwise_invert(x); }

Array define_cumulative_min(const Call& call) {
  return mirrored(scanned(call, Op::maximum, {value_of(mirrored(accumulated(call)))}));
}

Array define_linear_scan(const Call& call) {
  const Array x = accumulated(call);
  return scanned(call, Op::add,
                 {value_of(x), value_of(converted(Array(call.inputs[1]), x.dtype()))});
}

// A running sum of exponentials, rescaled as the running maximum grows. The scale is that maximum
// rounded down, so that most rows multiply by exactly 1 and no rounding builds up.
Array define_logcumsumexp(const Call& call) {
  const Array x = accumulated(call);
  const Array top = scanned(call, Op::maximum, {value_of(x)});
  const Array scale = where(isfinite(top), floor(top), 0);
  const auto attrs = call.attrs.as<ScanAttrs>();
  const Array before = shift(top, attrs.reverse ? -1 : 1, {.axis = attrs.axis});
  const Array total =
      scanned(call, Op::add, {value_of(exp(x - scale)), value_of(exp(floor(before) - scale))});
  return where(isfinite(top), top + log(total / exp(top - scale)), top);
}

template <Array (*kDefine)(const Call&)>
constexpr Primitive scan(std::string_view name) {
  return {.name = name,
          .role = Role::composite,
          .infer = infer_scanned,
          .expand = [](const Call& call) {
            return converted(kDefine(call), call.attrs.as<ScanAttrs>().dtype);
          }};
}

constexpr Primitive kCumulativeSum = scan<define_cumulative<Op::add>>("cumulative_sum");
constexpr Primitive kCumulativeProd = scan<define_cumulative<Op::multiply>>("cumulative_prod");
constexpr Primitive kCumulativeMax = scan<define_cumulative<Op::maximum>>("cumulative_max");
constexpr Primitive kCumulativeMin = scan<define_cumulative_min>("cumulative_min");
constexpr Primitive kLogcumsumexp = scan<define_logcumsumexp>("logcumsumexp");
constexpr Primitive kLinearScan = scan<define_linear_scan>("linear_scan");

Array call_scan(const Primitive& op, const Inputs& inputs, const ScanOptions& options,
                DType dtype) {
  const int axis = single_axis(op.name, Array(inputs[0]), options.axis);
  return call(op, inputs, ScanAttrs{axis, options.reverse, dtype});
}

Array cumulative(const Primitive& op, const Array& x, const ScanOptions& options, int initial) {
  const DType dtype = options.dtype.value_or(total_dtype(x.dtype()));
  Array totals = call_scan(op, {value_of(x)}, options, dtype);
  if (!options.include_initial) return totals;
  const int axis = single_axis(op.name, x, options.axis);
  const Array first = full_like(count_along(x, only(axis)), initial, dtype);
  return concat(options.reverse ? std::vector{totals, first} : std::vector{first, totals}, axis);
}

// (batch), AxesAttrs, which always name the ragged axis.
constexpr Primitive kFlipRows{
    .name = "flip",
    .role = Role::composite,
    .infer = infer_like_input,
    .expand =
        [](const Call& call) {
          const Array x(call.inputs[0]);
          const AxisLayout along(x, 1);
          return gather(x, along.start + along.length - 1 - along.position, 2, Coverage::complete);
        },
};

}  // namespace

Ragged detail::flip_rows(const Ragged& x) {
  if (x.ragged_axes() > 1) {
    return gather_entries(x, flip_rows(flat_index(blank_axes(x, 0, 2))), Coverage::complete);
  }
  return call(kFlipRows, {value_of(x)}, AxesAttrs{kRaggedAxis});
}

Array cumulative_sum(const Array& x, const ScanOptions& options) {
  return cumulative(kCumulativeSum, x, options, 0);
}

Array cumulative_prod(const Array& x, const ScanOptions& options) {
  return cumulative(kCumulativeProd, x, options, 1);
}

Array cumulative_max(const Array& x, const ScanOptions& options) {
  return call_scan(kCumulativeMax, {value_of(x)}, options, x.dtype());
}

Array cumulative_min(const Array& x, const ScanOptions& options) {
  return call_scan(kCumulativeMin, {value_of(x)}, options, x.dtype());
}

Array logcumsumexp(const Array& x, const ScanOptions& options) {
  return call_scan(kLogcumsumexp, {value_of(x)}, options, real_dtype(x.dtype()));
}

Array linear_scan(const Array& x, const Operand& decay, const ScanOptions& options) {
  const Array* array = decay.array();
  const DType dtype =
      real_dtype(array != nullptr ? result_type(x.dtype(), array->dtype()) : x.dtype());
  // A number keeps the accumulator's precision: a half type has little of it so near 1.
  const ValuePtr factor =
      array != nullptr ? value_of(*array)
                       : scalar_value(kLinearScan.name, *decay.scalar(), compute_type(dtype));
  return call_scan(kLinearScan, {value_of(x), factor}, options, dtype);
}

}  // namespace serrate
