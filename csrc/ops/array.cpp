// The methods of Array and Tensor: shape queries, transfers between devices, and access from the
// host.
#include <cstring>

#include "core/message.hpp"
#include "graph/memory.hpp"
#include "graph/segments.hpp"
#include "graph/trace.hpp"
#include "ops/internal.hpp"

namespace serrate {

using namespace detail;

namespace {

Value infer_on_device(const Call& call) {
  Value result = infer_like_input(call);
  result.device = call.attrs.as<DeviceAttrs>().device();
  result.segments = segment_tables_on(result.segments, result.device);
  return result;
}

// Both take (x), DeviceAttrs.
constexpr Primitive kBlankOn{
    .name = "blank", .role = Role::view, .infer = infer_on_device, .shape_only = 0};
constexpr Primitive kTransfer{
    .name = "to",
    .role = Role::opaque,
    .infer = infer_on_device,
    .run =
        [](const Call& call, Value& result) {
          allocate(result);
          const Value source = contiguous(call.input(0));
          transfer(result.device, result.memory(), source.device, source.memory(),
                   element_count(source) * size_of(source.dtype));
        },
};

}  // namespace

Value detail::infer_like_input(const Call& call) {
  return spec_like(call.input(0), call.input(0).dtype);
}

Array detail::blank_on(const Array& like, Device device) {
  if (device == like.device()) return like;
  return call(kBlankOn, {value_of(like)}, DeviceAttrs{device.framework, device.index});
}

Tensor detail::on_host(std::string_view op, const Array& x) {
  check_real(op, *value_of(x));
  const Untraced untraced;
  return Array(share(contiguous(*value_of(Array(share(flat(*value_of(x)))).to(serrate::cpu())))));
}

Device Array::device() const { return value_of(*this)->device; }
bool Array::is_ragged() const { return value_of(*this)->is_ragged(); }
int Array::ragged_axes() const { return value_of(*this)->ragged_axes(); }
DType Array::dtype() const { return value_of(*this)->dtype; }
int Array::ndim() const { return value_of(*this)->rank(); }

std::int64_t Array::size(int axis) const {
  return read_size(value_of(*this), checked_axis("size", axis, ndim()));
}

Shape Array::shape() const {
  Shape sizes(ndim());
  for (int axis = 0; axis < ndim(); ++axis) sizes[axis] = size(axis);
  return sizes;
}

std::int64_t Array::element_count() const { return product(rows_of(*this).shape()); }

Array Array::to(Device target) const {
  if (target == device()) return *this;
  return typed_as(call(kTransfer, {value_of(*this)}, DeviceAttrs{target.framework, target.index}),
                  *this);
}

void Array::read(void* to, std::int64_t count, DType dtype) const {
  check_real("item", *value_of(*this));
  const Untraced untraced;
  if (element_count() != count) {
    fail<ValueError>("item: the array must have one element, got shape ",
                     format_shape(value_of(*this)->shape), ".");
  }
  if (count == 0) return;
  const Array host = converted(on_host("item", *this), dtype);
  std::memcpy(to, value_of(host)->memory().address(), count * size_of(dtype));
}

Tensor::Tensor(Array array) : Array(std::move(array)) {
  if (is_ragged()) {
    fail<TypeError>("expected a Tensor, got a Ragged of shape ",
                    format_shape(value_of(*this)->shape), ". Pass its values, or pad it.");
  }
}

Shape Tensor::strides() const {
  const Value& value = *value_of(*this);
  check_real("strides", value);
  return {value.strides.begin(), value.strides.end()};
}

bool Tensor::is_contiguous() const {
  check_real("is_contiguous", *value_of(*this));
  return is_row_major(*value_of(*this));
}

void* Tensor::address(std::optional<DType> expected, bool writes) const {
  const std::string_view op = writes ? "mutable_data" : "data";
  const Value& value = *value_of(*this);
  check_real(op, value);
  if (value.device != serrate::cpu()) {
    fail<ValueError>(op, ": needs a tensor on the CPU, got one on ", value.device,
                     ". Copy it with .to(cpu()), or share it with to_dlpack.");
  }
  if (expected && *expected != value.dtype) {
    fail<TypeError>(op, ": asked for ", *expected, ", but the tensor is ", value.dtype, ".");
  }
  if (writes && value.access != Mutability::writable) {
    fail<ValueError>(op, ": the tensor is read-only. Write to a copy of it.");
  }
  return value.memory().address();
}

Ragged::Ragged(Array array) : Array(std::move(array)) {
  if (!is_ragged()) {
    fail<TypeError>("expected a Ragged, got a Tensor of shape ",
                    format_shape(value_of(*this)->shape), ".");
  }
}

}  // namespace serrate
