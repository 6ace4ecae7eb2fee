// Ops that create tensors: fills and ranges, and copies or borrows of existing memory.
#include "serrate/creation.hpp"

#include <cmath>
#include <utility>

#include "core/message.hpp"
#include "core/scalar.hpp"
#include "graph/memory.hpp"
#include "graph/trace.hpp"
#include "ops/index_math.hpp"
#include "program/engine.hpp"
#include "serrate/math.hpp"

namespace serrate {

using namespace detail;

namespace {

// (like, start, step).
constexpr Primitive kArange{
    .name = "arange",
    .role = Role::composite,
    .infer = infer_like_input,
    .expand =
        [](const Call& call) {
          const Array start(call.inputs[1]);
          const Array distance =
              converted(flat_index(Array(call.inputs[0])), start.dtype()) * Array(call.inputs[2]);
          return converted(distance + start, call.input(0).dtype);
        },
};

// (like, start, step, scale, stop, the index that gets exactly `stop`).
constexpr Primitive kLinspace{
    .name = "linspace",
    .role = Role::composite,
    .infer = infer_like_input,
    .expand =
        [](const Call& call) {
          const auto input = [&call](int index) { return Array(call.inputs[index]); };
          const Array position = flat_index(input(0));
          const Array spaced =
              (converted(position, input(1).dtype()) * input(2) + input(1)) * input(3);
          return converted(where(equal(position, input(5)), input(4), spaced), call.input(0).dtype);
        },
};

Array filled(std::string_view op, const Array& like, Scalar value, DType dtype) {
  return call(kBroadcastLike, {scalar_value(op, value, dtype), value_of(like)});
}

std::int64_t arange_count(Scalar start, Scalar stop, Scalar step, bool integral) {
  if (step.real() == 0) fail<ValueError>("arange: the step must not be 0.");
  long double count = std::ceil((stop.real() - start.real()) / step.real());
  if (integral) {  // Doubles would lose the low bits of large bounds.
    __extension__ using Wide = __int128;
    const auto wide = [](Scalar scalar) {
      const bool is_unsigned = scalar.kind() == Scalar::Kind::unsigned_integer;
      return is_unsigned ? Wide(static_cast<std::uint64_t>(scalar.integer())) : scalar.integer();
    };
    const Wide size = wide(step);
    const Wide intervals = (wide(stop) - wide(start) + size - (size > 0 ? 1 : -1)) / size;
    count = static_cast<long double>(intervals);
  }
  if (std::isnan(count) || count >= 0x1p63L) {
    fail<ValueError>("arange: cannot count from ", format_scalar(start), " to ",
                     format_scalar(stop), " in steps of ", format_scalar(step), ".");
  }
  return count > 0 ? static_cast<std::int64_t>(count) : 0;
}

// Memory exchanged with another library many times has a long chain of owners, whose deleters would
// recurse until the stack overflowed. So a deleter called from within another is queued instead.
void release_in_turn(std::function<void()> deleter) {
  thread_local std::vector<std::function<void()>>* waiting = nullptr;
  if (waiting != nullptr) return waiting->push_back(std::move(deleter));
  std::vector<std::function<void()>> deleters;
  waiting = &deleters;
  std::exchange(deleter, {})();
  while (!deleters.empty()) {
    const std::function<void()> next = std::move(deleters.back());
    deleters.pop_back();
    next();
  }
  waiting = nullptr;
}

}  // namespace

Array detail::blank(std::string_view op, const Shape& shape, DType dtype, Device device) {
  return Array(share(spec(checked_shape(op, shape), dtype, device)));
}

Tensor empty(const Shape& shape, DType dtype, Device device) {
  // Under a trace, a real allocation would become a constant shared by all calls, so record an op.
  if (is_tracing()) return zeros(shape, dtype, device);
  Value value = spec(checked_shape("empty", shape), dtype, device);
  allocate(value);
  return Array(share(std::move(value)));
}

Tensor zeros(const Shape& shape, DType dtype, Device device) {
  return filled("zeros", blank("zeros", shape, dtype, device), 0, dtype);
}

Tensor ones(const Shape& shape, DType dtype, Device device) {
  return filled("ones", blank("ones", shape, dtype, device), 1, dtype);
}

Tensor full(const Shape& shape, Scalar value, std::optional<DType> dtype, Device device) {
  const DType chosen = dtype.value_or(default_dtype(value));
  if (!dtype && chosen == DType::float32) check_default_float("full", value.real());
  return filled("full", blank("full", shape, chosen, device), value, chosen);
}

Array full_like(const Array& like, Scalar value, std::optional<DType> dtype,
                std::optional<Device> device) {
  return filled("full_like", blank_on(like, device.value_or(like.device())), value,
                dtype.value_or(like.dtype()));
}

Tensor arange(Scalar start, Scalar stop, Scalar step, std::optional<DType> dtype, Device device) {
  bool integral = true;
  for (const Scalar each : {start, stop, step}) {
    if (each.kind() == Scalar::Kind::huge_integer) scalar_value("arange", each, DType::int64);
    integral = integral && each.kind() != Scalar::Kind::real;
  }
  const DType chosen = dtype.value_or(integral ? DType::int64 : DType::float32);
  const std::int64_t count = arange_count(start, stop, step, integral);
  if (!dtype && !integral && count > 1 && std::abs(start.real()) >= 0x1p24 &&
      std::abs(step.real()) < std::ldexp(1.0, std::ilogb(start.real()) - 23)) {
    fail<ValueError>("arange: float32, the default, cannot count from ", format_scalar(start),
                     " in steps of ", format_scalar(step), ". Pass dtype=float64.");
  }
  if (integral && count > 0 && size_of(chosen) < 8) {  // Throws if either end doesn't fit.
    scalar_value("arange", start, chosen);
    const auto distance = static_cast<std::uint64_t>(count - 1) * step.integer();
    scalar_value("arange", static_cast<std::int64_t>(start.integer() + distance), chosen);
  }
  const Array like = blank("arange", {count}, chosen, device);
  const auto term = [integral, device](Scalar scalar) {
    if (!integral && !engine_of(device).has_float64) {
      return scalar_value("arange", scalar, DType::float32);
    }
    return integral ? scalar_value("arange", scalar.integer(), DType::int64)
                    : scalar_value("arange", scalar, DType::float64);
  };
  return call(kArange, {value_of(like), term(start), term(step)});
}

Tensor linspace(double start, double stop, std::int64_t count, const LinspaceOptions& options) {
  const Array like = blank("linspace", {count}, options.dtype, options.device);
  const DType wide = engine_of(options.device).has_float64 ? DType::float64 : DType::float32;
  const auto term = [wide](double number) { return scalar_value("linspace", number, wide); };
  const double scale = std::isinf(stop - start) ? 2 : 1;  // Halves cannot overflow.
  const std::int64_t intervals = std::max<std::int64_t>(count - (options.endpoint ? 1 : 0), 1);
  const double step = (stop / scale - start / scale) / static_cast<double>(intervals);
  return call(kLinspace, {value_of(like), term(start / scale), term(step), term(scale), term(stop),
                          integer(intervals)});
}

Tensor from_host(const void* data, const Shape& shape, DType dtype, Device device) {
  Value value = spec(checked_shape("from_host", shape), dtype, device);
  allocate(value);
  const std::size_t bytes = element_count(value) * size_of(dtype);
  if (bytes > 0) engine_of(device).write(value.memory(), data, bytes);
  return Array(share(std::move(value)));
}

Tensor borrow(void* pointer, const Shape& shape, DType dtype, Device device,
              std::function<void()> deleter, const BorrowOptions& options) {
  Value value = spec(checked_shape("borrow", shape), dtype, device);
  const bool is_empty = element_count(value) == 0;
  const int size = size_of(dtype);
  if (options.strides && options.strides->size() != shape.size()) {
    fail<ValueError>("borrow: shape ", format_shape(shape), " needs ", shape.size(),
                     " strides, got ", options.strides->size(), ".");
  }
  if (!is_empty && (pointer == nullptr || reinterpret_cast<std::uintptr_t>(pointer) % size != 0)) {
    fail<ValueError>("borrow: ", dtype, " data must be at an address that is a multiple of ", size,
                     " and not null.");
  }
  if (options.strides && !is_empty) {
    value.strides = {options.strides->begin(), options.strides->end()};
  }
  bool repeats = false;  // Whether several elements share one address, as after broadcasting.
  for (int axis = 0; axis < value.rank(); ++axis) {
    repeats = repeats || (value.strides[axis] == 0 && value.shape[axis] > 1);
    if (value.shape[axis] == 1 && value.strides[axis] == 0) value.strides[axis] = 1;
  }
  if (options.read_only || repeats) value.access = Mutability::read_only;

  const auto [first, last] =
      is_empty ? std::pair<std::int64_t, std::int64_t>(0, -1) : reach(value.shape, value.strides);
  value.offset = -first;
  auto release = [deleter = std::move(deleter)]() mutable {
    if (deleter) release_in_turn(std::move(deleter));
  };
  value.buffer = engine_of(device).borrow(static_cast<std::byte*>(pointer) + first * size,
                                          (last - first + 1) * size, std::move(release));
  return Array(share(std::move(value)));
}

}  // namespace serrate
