// Changes of depth: OuterAxes and merge_axes.
#include "ops/nesting.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "graph/segments.hpp"
#include "ops/adjoints.hpp"
#include "ops/index_math.hpp"

namespace serrate {

using namespace detail;

namespace {

// The name of the public op, for errors. It is a literal.
struct OuterAttrs {
  const char* name;
  std::size_t length;
  SERRATE_ATTRS(name, length)
};

// (x, entries), OuterAttrs: a spec of `x` with the axes of `entries` in place of its first ones.
constexpr Primitive kBlankWithin{
    .name = "blank",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const auto [name, length] = call.attrs.as<OuterAttrs>();
          const std::string_view op(name, length);
          const Value& x = call.input(0);
          const Value& entries = call.input(1);
          common_device(op, call.inputs);
          check_same_lengths(op, entries.segments, x.segments);
          Dims shape = x.shape;
          for (int axis = x.first_trailing_axis(); axis < entries.rank(); ++axis) {
            if (axis >= x.rank() ||
                (differ(shape[axis], 1) && differ(shape[axis], entries.shape[axis]))) {
              fail<ValueError>(op, ": beside a nested batch, an operand's shape must start with ",
                               format_shape(entries.shape), " or have sizes of 1 there, got ",
                               format_shape(x.shape), ".");
            }
            shape[axis] = entries.shape[axis];
          }
          const Value& deeper = x.ragged_axes() >= entries.ragged_axes() ? x : entries;
          return spec(std::move(shape), DType::int64, x.device, deeper.segments);
        },
};

// (outer segments, inner segments).
constexpr Primitive kMergedSegments{
    .name = "merge_axes",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          return segments_value(
              merged(call.input(0).segments.innermost(), call.input(1).segments.innermost()));
        },
};

}  // namespace

Array detail::deepest_of(std::span<const Array> arrays) {
  return *std::ranges::max_element(arrays, {}, &Array::ragged_axes);
}

OuterAxes::OuterAxes(std::string_view op, const Array& like, int count) : op_(op), count_(count) {
  if (count > 0) entries_ = blank_axes(like, 0, count + 1);
}

OuterAxes::OuterAxes(std::string_view op, std::span<const Array> operands)
    : OuterAxes(op, deepest_of(operands), std::max(deepest_of(operands).ragged_axes() - 1, 0)) {
  // Later errors would show the stripped shapes.
  for (const Array& x : operands) {
    if (count_ == 0 || x.ndim() == operands[0].ndim()) continue;
    fail<ValueError>(op, ": the operands need one rank, got shapes ",
                     format_shape(value_of(operands[0])->shape), " and ",
                     format_shape(value_of(x)->shape),
                     ". For one row in each segment, put None in the place of its ragged axis.");
  }
}

Array OuterAxes::strip(const Array& x) const {
  if (count_ == 0 || x.ndim() == 0) return x;
  const Array like = call(kBlankWithin, {value_of(whole_blank(x)), value_of(entries())},
                          OuterAttrs{op_.data(), op_.size()});
  Array inner = x.ragged_axes() < count_ ? broadcast_like(x, like) : x;
  for (int axis = 0; axis < count_; ++axis) inner = Ragged(inner).values<Array>();
  return inner;
}

Array OuterAxes::restore(const Array& x) const {
  return count_ == 0 ? x : Ragged(entries()).with_flat_values(x);
}

Array merge_axes(const Ragged& x, std::int64_t axis) {
  const int first = checked_axis("merge_axes", axis, x.ndim());
  if (first >= x.ragged_axes()) {
    fail<ValueError>("merge_axes: a ragged axis must follow the axis, but none follows axis ",
                     first, " of shape ", format_shape(value_of(x)->shape), ".");
  }
  if (first == 0) return x.values<Array>();
  const Ragged inner = x.values<Ragged>();
  if (first > 1) return x.with_values(merge_axes(inner, first - 1));
  const Segments segments(
      apply(kMergedSegments, {value_of(x.segments()), value_of(inner.segments())}));
  return Ragged(inner.values<Array>(), segments);
}

}  // namespace serrate
