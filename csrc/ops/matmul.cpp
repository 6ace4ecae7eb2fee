// matmul and segment_outer: shape inference, type promotion, and the choice between a GEMM launch
// and a fused reduction.
#include <algorithm>

#include "core/message.hpp"
#include "graph/launch/matmul.hpp"
#include "graph/segments.hpp"
#include "ops/internal.hpp"
#include "ops/nesting.hpp"
#include "serrate/linalg.hpp"
#include "serrate/views.hpp"

namespace serrate {

using namespace detail;

namespace {

struct MatmulAttrs {
  Precision precision;
  SERRATE_ATTRS(precision)
};

template <class... Reason>
[[noreturn]] void refuse(const Call& call, const Reason&... reason) {
  fail<ValueError>(call.op.name, ": cannot multiply shape ", format_shape(call.input(0).shape),
                   " by shape ", format_shape(call.input(1).shape), ": ", reason...);
}

// Of the axes before the last two.
Dims broadcast_batches(const Call& call, const Dims& a, const Dims& b) {
  Dims shape;
  for (auto back = std::max(a.size(), b.size()); back > 2; --back) {
    const std::int64_t left = back > a.size() ? 1 : a[a.size() - back];
    const std::int64_t right = back > b.size() ? 1 : b[b.size() - back];
    if (left != 1 && right != 1 && differ(left, right)) {
      refuse(call, "the batch sizes ", left, " and ", right, " do not broadcast.");
    }
    shape.push_back(right == 1 || (left != 1 && left != kUnknown) ? left : right);
  }
  return shape;
}

bool has_matrix_per_segment(const Value& a, const Value& b) {
  return a.ragged_axes() == 1 && a.rank() == 3 && b.rank() == 3;
}

void check_ragged_forms(const Call& call) {
  const Value& a = call.input(0);
  const Value& b = call.input(1);
  if (b.is_ragged() || a.shape.back() == kRagged) {
    refuse(call,
           "only the left operand may be ragged, and it needs an axis after the ragged one.\n",
           "To sum products along the ragged axis, call segment_outer or vecdot.");
  }
  if (has_matrix_per_segment(a, b)) {
    if (b.shape[0] != 1 && differ(b.shape[0], a.shape[0])) {
      refuse(call, b.shape[0], " matrices are neither 1 nor one for each of ", a.shape[0],
             " segments.");
    }
  } else if (b.rank() > std::max(2, a.rank() - a.first_trailing_axis())) {
    refuse(call, "a batch axis of the right operand meets the ragged axis.",
           a.ragged_axes() > 1 ? " For a matrix in each segment, give it the rank of the left one, "
                                 "with None for the outer ragged axes that it lacks."
                               : "");
  }
}

Value infer_matmul(const Call& call) {
  const Value& a = call.input(0);
  const Value& b = call.input(1);
  const Device device = common_device(call.op.name, call.inputs);
  if (a.rank() == 0 || b.rank() == 0) refuse(call, "a scalar has no axis. Use * instead.");
  if (a.is_ragged() || b.is_ragged()) check_ragged_forms(call);
  const std::int64_t depth = b.shape[std::max(b.rank() - 2, 0)];
  if (differ(a.shape.back(), depth)) {
    refuse(call, "the inner sizes ", a.shape.back(), " and ", depth, " differ.");
  }
  Dims shape =
      has_matrix_per_segment(a, b) ? Dims{a.shape[0]} : broadcast_batches(call, a.shape, b.shape);
  if (a.rank() > 1) shape.push_back(a.shape[a.rank() - 2]);
  if (b.rank() > 1) shape.push_back(b.shape.back());
  return spec(std::move(shape), a.dtype, device, a.segments);
}

// Computes a matrix-vector product (GEMV) on a GPU as a multiplication fused with a sum. The
// segment kernels run that at memory bandwidth, while a GEMM tile would be nearly all padding.
// Returns nothing if the matrix would need a copy.
std::optional<Array> by_reduction(const Array& a, const Array& b) {
  const Value& left = *value_of(a);
  const Value& right = *value_of(b);
  const auto is_line = [](const Value& x, int back) {
    return x.rank() == 1 || (x.rank() == 2 && x.shape[2 - back] == 1);
  };
  const bool by_column = is_line(right, 1);
  if (!by_column && !(is_line(left, 2) && right.rank() == 2)) return {};
  const Array vector = reshape(by_column ? b : a, {-1});
  const auto along_rows = [&](const Array& rows) { return vecdot(rows, vector); };
  const auto along_columns = [&](const Array& x) {
    return vecdot(x, expand_dims(vector, {1}), -2);
  };
  // Try the matrix before its transpose. With a size of 1 both are row-major, and this order reuses
  // the kernel compiled for other sizes.
  const Array& matrix = by_column ? a : b;
  if (is_row_major(*value_of(matrix)))
    return by_column ? along_rows(matrix) : along_columns(matrix);
  if (matrix.is_ragged() || matrix.ndim() != 2) return {};
  const Array turned = permute_dims(matrix, {1, 0});
  if (!is_row_major(*value_of(turned))) return {};
  return by_column ? along_columns(turned) : along_rows(turned);
}

// A vector becomes a matrix of one row or column.
Product matmul_product(const Call& call) {
  Product product = {flat(call.input(0)), call.input(1), Cut::nothing,
                     call.attrs.as<MatmulAttrs>().precision};
  Value& a = product.a;
  Value& b = product.b;
  if (has_matrix_per_segment(call.input(0), b)) {
    if (b.shape[0] != 1) return {call.input(0), b, Cut::rows, product.precision};
    b.shape.erase(0);
    b.strides.erase(0);
  }
  if (a.rank() == 1) a = *value_of(insert_axes(Array(call.inputs[0]), only(0)));
  if (b.rank() == 1) b = *value_of(insert_axes(Array(call.inputs[1]), only(1)));
  return product;
}

void run_matmul(const Call& call, Value& result) {
  const Product product = matmul_product(call);
  if (product.cut == Cut::nothing && product.a.shape.back() > 0 &&
      result.device != serrate::cpu()) {
    Array b(call.inputs[1]);
    if (has_matrix_per_segment(call.input(0), call.input(1))) b = remove_axes(b, only(0));
    if (const std::optional<Array> sums = by_reduction(Array(call.inputs[0]), b)) {
      result.buffer = value_of(*sums)->buffer;
      result.offset = value_of(*sums)->offset;
      return;
    }
  }
  launch_product(product, result);
}

Product segment_outer_product(const Call& call) {
  return {call.input(0), call.input(1), Cut::depth, call.attrs.as<MatmulAttrs>().precision};
}

// Both take (a, b) of one dtype that the matmul family has, and MatmulAttrs.
constexpr Primitive kMatmul{.name = "matmul",
                            .role = Role::opaque,
                            .infer = infer_matmul,
                            .run = run_matmul,
                            .as_product = matmul_product};

constexpr Primitive kSegmentOuter{
    .name = "segment_outer",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          const Value& a = call.input(0);
          const Value& b = call.input(1);
          const Device device = common_device(call.op.name, call.inputs);
          if (a.rank() != 3 || b.rank() != 3 || a.ragged_axes() > 1 || b.ragged_axes() > 1) {
            refuse(call, "they must be (B, None, K) and (B, None, N). For rows that are numbers, ",
                   "pass x[..., None]. For a nested batch, pass x.values.");
          }
          check_same_lengths(call.op.name, a.segments, b.segments);
          return spec({a.shape[0], a.shape[2], b.shape[2]}, a.dtype, device);
        },
    .run = [](const Call& call,
              Value& result) { launch_product(segment_outer_product(call), result); },
    .as_product = segment_outer_product,
};

// Narrow integers and bools are multiplied as int32. Converting back wraps integers to the same
// result, and turns a count of matches into a bool.
Array promote_and_call(const Primitive& op, const Array& a, const Array& b, Precision precision) {
  const DType dtype = result_type(a.dtype(), b.dtype());
  const DType computed = is_float(dtype) || size_of(dtype) >= 4 ? dtype : DType::int32;
  const Inputs inputs = {value_of(converted(a, computed)), value_of(converted(b, computed))};
  return converted(call(op, inputs, MatmulAttrs{precision}), dtype);
}

}  // namespace

Array matmul(const Array& a, const Array& b, Precision precision) {
  const bool has_own_matrices = a.ndim() == a.ragged_axes() + 2 && b.ndim() == a.ndim();
  if (!has_own_matrices) return promote_and_call(kMatmul, a, b, precision);
  const OuterAxes outer("matmul", a);
  return outer.restore(promote_and_call(kMatmul, outer.strip(a), outer.strip(b), precision));
}

Tensor segment_outer(const Ragged& a, const Ragged& b, Precision precision) {
  return promote_and_call(kSegmentOuter, a, b, precision);
}

}  // namespace serrate
