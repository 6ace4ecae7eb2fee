// Makes specs, and answers questions about a value's layout.
#include "core/value.hpp"

#include "core/message.hpp"

namespace serrate::detail {
namespace {

Dims flat_shape(const Value& batch) {
  Dims shape(batch.shape.begin() + batch.ragged_axes(), batch.shape.end());
  shape[0] = batch.segments->total;
  return shape;
}

void drop_outer_axes(Value& value, int count) {
  for (int axis = 0; axis < count; ++axis) {
    value.shape.erase(0);
    value.strides.erase(0);
  }
  value.shape[0] = value.segments.of_axis(count)->total;
  if (count < value.ragged_axes()) {
    value.segments = value.segments.of_axes(count + 1, value.first_trailing_axis());
    return;
  }
  value.segments = nullptr;
  value.form = Form::tensor;
}

}  // namespace

const ValuePtr& value_of(const Handle& handle) {
  if (!handle.value_) {
    fail<ValueError>("this array was consumed by a move: use the array that move_to returned.");
  }
  return handle.value_;
}

Value spec(Dims shape, DType dtype, Device device, SegmentTables segments) {
  if (segments) {
    int end = 1;
    while (end < std::ssize(shape) && shape[end] == kRagged) ++end;
    if (end <= segments.size()) segments = segments.of_axes(1, end);
  }
  Value value;  // Braces would zero all of it first, which takes as long as the rest.
  value.form = segments ? Form::ragged : Form::tensor;
  value.dtype = dtype;
  value.device = device;
  value.strides = row_major(shape);
  value.shape = std::move(shape);
  value.segments = std::move(segments);
  return value;
}

Value spec_like(const Value& like, DType dtype) {
  return spec(like.shape, dtype, like.device, like.segments);
}

Value segments_value(SegmentTablePtr table) {
  Value value = spec({table->count, kRagged}, DType::int64, table->device);
  value.form = Form::segments;
  value.segments = std::move(table);
  return value;
}

Value without_outer_axes(Value value, int count) {
  if (count > 0) drop_outer_axes(value, count);
  return value;
}

Value flat(Value value) {
  if (value.is_ragged()) drop_outer_axes(value, value.ragged_axes());
  return value;
}

std::int64_t element_count(const Value& value) {
  return value.is_ragged() ? product(flat_shape(value)) : product(value.shape);
}

bool is_row_major(const Value& value) {
  const int first = value.is_ragged() ? value.ragged_axes() : 0;
  std::uint64_t wanted = 1;  // As in row_major.
  for (int axis = value.rank() - 1; axis >= first; --axis) {
    const std::int64_t size =
        value.is_ragged() && axis == first ? value.segments->total : value.shape[axis];
    if (size != 1 && value.strides[axis] != static_cast<std::int64_t>(wanted)) {
      return element_count(value) == 0;
    }
    if (size == kRagged) break;
    wanted *= std::max<std::int64_t>(size, 1);
  }
  return true;
}

bool is_per_segment(const Value& operand, const Value& reader) {
  return operand.ragged_axes() < reader.ragged_axes() && operand.rank() == reader.rank() &&
         operand.shape[0] == reader.shape[0];
}

std::pair<std::int64_t, std::int64_t> reach(const Dims& shape, const Dims& strides) {
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    (strides[axis] < 0 ? lowest : highest) += (shape[axis] - 1) * strides[axis];
  }
  return {lowest, highest};
}

}  // namespace serrate::detail
