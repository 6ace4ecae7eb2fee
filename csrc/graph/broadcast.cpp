// Shape inference for broadcasting, between dense and ragged operands.
#include <array>
#include <functional>
#include <string>

#include "core/message.hpp"
#include "graph/primitives.hpp"
#include "graph/segments.hpp"

namespace serrate::detail {
namespace {

// Advice for an operand that lacks the ragged axes from `first` to `last`.
std::string for_each_segment(int first, int last) {
  std::string key = ":";
  for (int axis = 1; axis <= last; ++axis) key += axis < first ? ", :" : ", None";
  return message("For one value per segment, pass x[", key, "].");
}

// An operand has the batch's ragged axes, or the outer ones of them and size 1 for the rest.
void check_against_batch(std::string_view op, const Value& x, const Value& batch) {
  if (x.is_ragged()) {
    if (x.rank() != batch.rank()) {
      const std::string advice = x.ragged_axes() == batch.ragged_axes()
                                     ? "For one value per row, pass x[..., None]."
                                     : for_each_segment(x.ragged_axes() + 1, batch.ragged_axes());
      fail<ValueError>(op, ": two ragged batches need the same rank, got shapes ",
                       format_shape(batch.shape), " and ", format_shape(x.shape), ". ", advice);
    }
    check_same_lengths(op, batch.segments, x.segments);
  }
  const auto refuse = [&](const auto&... reason) {
    fail<ValueError>(op, ": cannot broadcast shape ", format_shape(x.shape),
                     " against ragged shape ", format_shape(batch.shape), ": ", reason...);
  };
  const int missing = batch.rank() - x.rank();
  if (missing < 0) refuse("no axis can come before the batch axis.");
  for (int axis = std::max(x.ragged_axes() + 1, missing); axis <= batch.ragged_axes(); ++axis) {
    const std::int64_t size = x.shape[axis - missing];
    if (!differ(size, 1)) continue;
    refuse(size, " meets ",
           batch.ragged_axes() == 1 ? "the ragged axis" : message("ragged axis ", axis), ".\n",
           for_each_segment(x.ragged_axes() + 1, batch.ragged_axes()));
  }
  if (missing == 0 && x.shape[0] != 1 && differ(x.shape[0], batch.shape[0])) {
    refuse(x.shape[0], " is neither 1 nor the number of segments.");
  }
}

// Broadcasts `shape` with `other` in place, on the axes from `first` on.
void widen(std::string_view op, Dims& shape, const Dims& other, int first) {
  const Dims before = shape;
  while (shape.size() < other.size()) shape.insert(0, 1);
  const auto missing = std::ssize(shape) - std::ssize(other);
  for (auto axis = std::max<std::ptrdiff_t>(first, missing); axis < std::ssize(shape); ++axis) {
    const std::int64_t size = other[axis - missing];
    if (size == 1) continue;
    if (shape[axis] != 1 && differ(shape[axis], size)) {
      fail<ValueError>(op, ": cannot broadcast shape ", format_shape(before), " against shape ",
                       format_shape(other), ": ", shape[axis], " meets ", size, ".");
    }
    if (shape[axis] == 1 || shape[axis] == kUnknown) shape[axis] = size;
  }
}

}  // namespace

Device common_device(std::string_view op, std::span<const ValuePtr> inputs) {
  const Value* first = nullptr;
  for (const ValuePtr& input : inputs) {
    if (input->form == Form::scalar) continue;
    if (first == nullptr) first = input.get();
    if (input->device != first->device) {
      const Device target = first->device == serrate::cpu() ? input->device : first->device;
      fail<DeviceMismatchError>(op, ": operands must be on one device, got ", first->device,
                                " and ", input->device, ". Move one with .to(\"", target, "\").");
    }
  }
  return first != nullptr ? first->device : Device{};
}

Value broadcast_spec(std::string_view op, std::span<const ValuePtr> inputs, DType dtype) {
  const Device device = common_device(op, inputs);
  const Value& deepest = **std::ranges::max_element(inputs, {}, &Value::ragged_axes);
  Dims shape = deepest.shape;
  for (const ValuePtr& input : inputs) {
    if (deepest.is_ragged()) check_against_batch(op, *input, deepest);
    if (input->shape != shape) widen(op, shape, input->shape, deepest.first_trailing_axis());
  }
  return spec(std::move(shape), dtype, device, deepest.segments);
}

void check_broadcasts_to(std::string_view op, const ValuePtr& x, const ValuePtr& like) {
  const Dims shape = broadcast_spec(op, std::array{like, x}, x->dtype).shape;
  if (!std::ranges::equal(shape, like->shape, std::not_fn(differ))) {
    fail<ValueError>(op, ": cannot broadcast shape ", format_shape(x->shape), " to shape ",
                     format_shape(like->shape), ".");
  }
}

Value reduced_spec(const Value& x, AxisSet axes, DType dtype) {
  return spec(keepdims_shape(x.shape, axes), dtype, x.device, x.segments);
}

}  // namespace serrate::detail
