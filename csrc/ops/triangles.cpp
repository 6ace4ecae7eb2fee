// triu, tril and eye: ops that depend on which diagonal of the last two axes an element is on.
#include <algorithm>

#include "core/message.hpp"
#include "graph/memory.hpp"
#include "ops/index_math.hpp"
#include "serrate/creation.hpp"
#include "serrate/math.hpp"
#include "serrate/packing.hpp"

namespace serrate {

using namespace detail;

namespace {

// Each element's index on the next-to-last axis.
Array row_index(const Array& x) {
  if (is_ragged_axis(x, x.ndim() - 2)) return insert_axes(positions(x), only(x.ndim() - 1));
  return call(kSegmentIndex, {value_of(x)}, AlongAttrs{only(x.ndim() - 1)}) %
         size_along(x, only(x.ndim() - 2));
}

// Compares each element's column with the column where the k-th diagonal crosses its row.
Array against_diagonal(const Call& call, Op comparison) {
  const Array x(call.inputs[0]);
  const Array diagonal = row_index(x) + Array(call.inputs[1]);
  const Array column = positions_along(x, only(x.ndim() - 1));
  return elementwise(comparison, std::array<Operand, 2>{column, diagonal});
}

// All take (x, k).
template <Op kKeep>
constexpr Primitive triangle(std::string_view name) {
  return {.name = name,
          .role = Role::composite,
          .infer = infer_like_input,
          .expand = [](const Call& call) {
            return where(against_diagonal(call, kKeep), Array(call.inputs[0]), false);
          }};
}
constexpr Primitive kTriu = triangle<Op::greater_equal>("triu");
constexpr Primitive kTril = triangle<Op::less_equal>("tril");

void fill_diagonal(const Call& call, Value& result) {
  result = *value_of(zeros({result.shape[0], result.shape[1]}, result.dtype, result.device));
  const auto k = static_cast<std::int64_t>(call.input(1).bits);
  const std::int64_t row = std::max<std::int64_t>(-k, 0);
  const std::int64_t column = std::max<std::int64_t>(k, 0);
  const std::int64_t length = std::min(result.shape[0] - row, result.shape[1] - column);
  if (length <= 0) return;
  Value diagonal = result;
  diagonal.offset += row * result.shape[1] + column;
  diagonal.shape = {length};
  diagonal.strides = {result.shape[1] + 1};
  copy_into(diagonal, *value_of(ones({}, result.dtype, result.device)));
}

constexpr Primitive kEye{
    .name = "eye",
    .role = Role::composite,
    .infer = infer_like_input,
    .run = fill_diagonal,
    .expand =
        [](const Call& call) {
          return converted(against_diagonal(call, Op::equal), call.input(0).dtype);
        },
};

Array on_diagonals(const Primitive& op, const Array& x, std::int64_t k) {
  if (x.ndim() < x.ragged_axes() + 2) {
    fail<ValueError>(op.name, ": needs matrices on the last two axes, got shape ",
                     format_shape(value_of(x)->shape), ".");
  }
  constexpr std::int64_t kFar = std::int64_t{1} << 62;  // Adding an index to it cannot overflow.
  return call(op, {value_of(x), scalar_value(op.name, std::clamp(k, -kFar, kFar), DType::int64)});
}

}  // namespace

Array triu(const Array& x, std::int64_t k) { return on_diagonals(kTriu, x, k); }
Array tril(const Array& x, std::int64_t k) { return on_diagonals(kTril, x, k); }

Tensor eye(std::int64_t rows, std::int64_t columns, std::int64_t k, DType dtype, Device device) {
  return on_diagonals(kEye, blank("eye", {rows, columns}, dtype, device), k);
}

}  // namespace serrate
