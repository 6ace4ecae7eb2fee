// vecdot and tensordot, which are written in other ops.
#include <algorithm>
#include <numeric>

#include "core/message.hpp"
#include "ops/internal.hpp"
#include "program/program.hpp"
#include "serrate/linalg.hpp"
#include "serrate/math.hpp"
#include "serrate/views.hpp"

namespace serrate {

using namespace detail;

namespace {

void check_sizes_match(const Call& call, std::int64_t axis_of_a, std::int64_t axis_of_b) {
  const Dims& a = call.input(0).shape;
  const Dims& b = call.input(1).shape;
  if (differ(a[axis_of_a], b[axis_of_b])) {
    fail<ValueError>(call.op.name, ": axis ", axis_of_a, " of shape ", format_shape(a),
                     " and axis ", axis_of_b, " of shape ", format_shape(b),
                     " must have the same size.");
  }
}

// (a, b), AxisAttrs. The axis is negative: it counts from the end.
constexpr Primitive kVecdot{
    .name = "vecdot",
    .role = Role::composite,
    .infer =
        [](const Call& call) {
          const Value& a = call.input(0);
          const Value& b = call.input(1);
          const int from_end = call.attrs.as<AxisAttrs>().axis;
          check_sizes_match(call, a.rank() + from_end, b.rank() + from_end);
          const Value both =
              broadcast_spec(call.op.name, call.inputs, result_type(a.dtype, b.dtype));
          const std::int64_t axis = both.rank() + from_end;
          if (axis < both.ragged_axes()) {
            fail<ValueError>("vecdot: segments have different lengths, so shape ",
                             format_shape(both.shape), " cannot be summed along axis ", axis, ".");
          }
          return spec(squeezed(both.shape, only(axis)), both.dtype, both.device, both.segments);
        },
    .expand =
        [](const Call& call) {
          const DType dtype = result_type(call.input(0).dtype, call.input(1).dtype);
          const auto widened = [&](int index) {
            return converted(converted(Array(call.inputs[index]), dtype), compute_type(dtype));
          };
          return from_accumulator(
              sum(widened(0) * widened(1), {.axis = call.attrs.as<AxisAttrs>().axis}), dtype);
        },
};

// The axes that are summed over, in pairs.
struct TensordotAttrs {
  Dims axes_of_a;
  Dims axes_of_b;
  SERRATE_ATTRS(axes_of_a, axes_of_b)
};

Dims summed_axes(const Call& call, int operand) {
  const auto attrs = call.attrs.as<TensordotAttrs>();
  return operand == 0 ? attrs.axes_of_a : attrs.axes_of_b;
}

Shape free_axes(const Call& call, int operand) {
  const Dims summed = summed_axes(call, operand);
  Shape axes;
  for (std::int64_t axis = 0; axis < call.input(operand).rank(); ++axis) {
    if (std::ranges::count(summed, axis) == 0) axes.push_back(axis);
  }
  return axes;
}

// An operand with its free axes as the rows and its summed ones as the columns: a view if it can
// be.
Array as_matrix(const Call& call, int operand) {
  const Dims& shape = call.input(operand).shape;
  Shape order = free_axes(call, operand);
  Shape sizes = {1, 1};
  for (const std::int64_t axis : order) sizes[0] *= shape[axis];
  for (const std::int64_t axis : summed_axes(call, operand)) {
    order.push_back(axis);
    sizes[1] *= shape[axis];
  }
  return reshape(permute_dims(Array(call.inputs[operand]), order), sizes);
}

// (a, b), TensordotAttrs. It is opaque because reshaping needs sizes, which a trace must not hold.
constexpr Primitive kTensordot{
    .name = "tensordot",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          const Device device = common_device(call.op.name, call.inputs);
          const auto [axes_of_a, axes_of_b] = call.attrs.as<TensordotAttrs>();
          for (std::size_t i = 0; i < axes_of_a.size(); ++i) {
            check_sizes_match(call, axes_of_a[i], axes_of_b[i]);
          }
          Dims shape;
          for (const int operand : {0, 1}) {
            for (const std::int64_t axis : free_axes(call, operand)) {
              shape.push_back(call.input(operand).shape[axis]);
            }
          }
          check_rank(call.op.name, std::ssize(shape));
          return spec(std::move(shape), result_type(call.input(0).dtype, call.input(1).dtype),
                      device);
        },
    .run =
        [](const Call& call, Value& result) {
          const Array matrix = matmul(as_matrix(call, 0), permute_dims(as_matrix(call, 1), {1, 0}));
          result.buffer = value_of(matrix)->buffer;
          result.offset = value_of(matrix)->offset;
        },
};

}  // namespace

Array vecdot(const Array& a, const Array& b, std::int64_t axis) {
  const int rank = std::min(a.ndim(), b.ndim());
  if (axis >= 0 && a.ndim() != b.ndim()) {
    fail<AxisError>("vecdot: the ranks ", a.ndim(), " and ", b.ndim(),
                    " differ, so the axis must count from the end, got ", axis, ".");
  }
  return call(kVecdot, {value_of(a), value_of(b)},
              AxisAttrs{checked_axis("vecdot", axis, rank) - rank});
}

Tensor tensordot(const Tensor& a, const Tensor& b, std::int64_t count) {
  if (count < 0 || count > std::min(a.ndim(), b.ndim())) {
    fail<ValueError>("tensordot: operands of ranks ", a.ndim(), " and ", b.ndim(),
                     " cannot be summed over ", count, " axes.");
  }
  Shape last(count);
  Shape first(count);
  std::iota(last.begin(), last.end(), a.ndim() - count);
  std::iota(first.begin(), first.end(), 0);
  return tensordot(a, b, last, first);
}

Tensor tensordot(const Tensor& a, const Tensor& b, const Shape& axes_of_a, const Shape& axes_of_b) {
  if (axes_of_a.size() != axes_of_b.size()) {
    fail<ValueError>("tensordot: the axes go in pairs, got ", axes_of_a.size(), " and ",
                     axes_of_b.size(), " of them.");
  }
  const auto from_zero = [](const Shape& axes, int rank) {
    checked_axes("tensordot", axes, rank);  // Refuses repeats.
    Dims list;
    for (const std::int64_t axis : axes) list.push_back(checked_axis("tensordot", axis, rank));
    return list;
  };
  return call(kTensordot, {value_of(a), value_of(b)},
              TensordotAttrs{from_zero(axes_of_a, a.ndim()), from_zero(axes_of_b, b.ndim())});
}

}  // namespace serrate
