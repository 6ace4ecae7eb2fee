// Shape inference for broadcasting, between dense and ragged operands.
#include <array>
#include <functional>

#include "core/message.hpp"
#include "graph/primitives.hpp"
#include "graph/segments.hpp"

namespace serrate::detail {
namespace {

void check_same_batch(std::string_view op, const Value& a, const Value& b) {
  if (a.rank() != b.rank()) {
    fail<ValueError>(op, ": two ragged batches need the same rank, got shapes ",
                     format_shape(a.shape), " and ", format_shape(b.shape),
                     ". For one value per row, pass x[..., None].");
  }
  check_same_lengths(op, a.segments, b.segments);
}

void check_dense_against(std::string_view op, const Value& dense, const Value& batch) {
  const auto refuse = [&](const auto&... reason) {
    fail<ValueError>(op, ": cannot broadcast shape ", format_shape(dense.shape),
                     " against ragged shape ", format_shape(batch.shape), ": ", reason...);
  };
  const int missing = batch.rank() - dense.rank();
  if (missing < 0) refuse("no axis can come before the batch axis.");
  if (missing <= 1 && differ(dense.shape[1 - missing], 1)) {
    refuse(dense.shape[1 - missing],
           " meets the ragged axis.\nFor one value per segment, pass x[:, None].");
  }
  if (missing == 0 && dense.shape[0] != 1 && differ(dense.shape[0], batch.shape[0])) {
    refuse(dense.shape[0], " is neither 1 nor the number of segments.");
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
  const auto ragged = std::ranges::find_if(inputs, &Value::is_ragged);
  const Value* batch = ragged != inputs.end() ? ragged->get() : nullptr;
  Dims shape = (batch != nullptr ? *batch : *inputs[0]).shape;
  for (const ValuePtr& input : inputs) {
    if (batch != nullptr) {
      input->is_ragged() ? check_same_batch(op, *batch, *input)
                         : check_dense_against(op, *input, *batch);
    }
    if (input->shape != shape) widen(op, shape, input->shape, batch != nullptr ? 2 : 0);
  }
  return spec(std::move(shape), dtype, device, batch != nullptr ? batch->segments : nullptr);
}

void check_broadcasts_to(std::string_view op, const ValuePtr& x, const ValuePtr& like) {
  const Dims shape = broadcast_spec(op, std::array{like, x}, x->dtype).shape;
  if (!std::ranges::equal(shape, like->shape, std::not_fn(differ))) {
    fail<ValueError>(op, ": cannot broadcast shape ", format_shape(x->shape), " to shape ",
                     format_shape(like->shape), ".");
  }
}

Value reduced_spec(const Value& x, AxisSet axes, DType dtype) {
  return spec(keepdims_shape(x.shape, axes), dtype, x.device, has(axes, 1) ? nullptr : x.segments);
}

}  // namespace serrate::detail
