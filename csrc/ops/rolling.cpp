// Sliding windows.
#include "core/message.hpp"
#include "graph/memory.hpp"
#include "ops/index_math.hpp"
#include "program/window.hpp"
#include "serrate/scans.hpp"

namespace serrate {

using namespace detail;

namespace {

struct RollingAttrs {
  int axis;
  RollingOp op;
  SERRATE_ATTRS(axis, op)
};

void run_windows(const Call& call, Value& result) {
  allocate(result);
  if (element_count(result) == 0) return;
  const auto [given_axis, op] = call.attrs.as<RollingAttrs>();
  const auto size = static_cast<std::int64_t>(call.input(1).bits);
  const Value rows = contiguous(flat(call.input(0)));
  const int axis = given_axis - result.ragged_axes();
  const std::int64_t width = product(std::span(rows.shape).subspan(axis + 1));
  const std::int64_t total = element_count(rows) / width;
  const SegmentTablePtr table = axis == 0 ? result.segments.innermost() : nullptr;
  const Segmentation lines =
      table ? Segmentation{table.get(), table->count, 0}
            : Segmentation{nullptr, total / rows.shape[axis], rows.shape[axis]};
  engine_of(rows.device)
      .run(WindowLaunch{lines, op, rows.dtype, size, width, rows.memory(), result.memory()});
}

// (x in its accumulator's type, size), RollingAttrs.
constexpr Primitive kWindows{
    .name = "rolling",
    .role = Role::opaque,
    .infer = [](const Call& call) { return spec_like(call.input(0), call.input(0).dtype); },
    .run = run_windows,
};

DType rolled_dtype(const Call& call) {
  const DType dtype = call.input(0).dtype;
  switch (call.attrs.as<RollingAttrs>().op) {
    case RollingOp::sum: return total_dtype(dtype);
    case RollingOp::mean: return real_dtype(dtype);
    default: return dtype;
  }
}

// (x, size), RollingAttrs.
constexpr Primitive kRolling{
    .name = "rolling",
    .role = Role::composite,
    .infer = [](const Call& call) { return spec_like(call.input(0), rolled_dtype(call)); },
    .expand =
        [](const Call& call) {
          const DType dtype = rolled_dtype(call);
          const Array given(call.inputs[0]);
          // For a mean, float32 would round large integers before they cancel.
          const bool widens = is_float(dtype) && !is_float(given.dtype()) &&
                              size_of(given.dtype()) >= 4 && engine_of(given.device()).has_float64;
          const Array x = in_accumulator(given, widens ? DType::float64 : dtype);
          return converted(detail::call(kWindows, {value_of(x), call.inputs[1]}, call.attrs),
                           dtype);
        },
};

}  // namespace

Array rolling(const Array& x, std::int64_t size, RollingOp op, const RollingOptions& options) {
  if (size < 1) fail<ValueError>("rolling: the window's size must be at least 1, got ", size, ".");
  const int axis = single_axis(kRolling.name, x, options.axis);
  return call(kRolling, {value_of(x), integer(size)}, RollingAttrs{axis, op});
}

}  // namespace serrate
