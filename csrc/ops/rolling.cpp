// Sliding windows. An engine without the window family runs the same method as two scans: in blocks
// of `size` rows, a window is a suffix of one block and a prefix of the next.
#include "core/message.hpp"
#include "graph/memory.hpp"
#include "graph/segments.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/gather.hpp"
#include "program/window.hpp"
#include "serrate/creation.hpp"
#include "serrate/math.hpp"
#include "serrate/scans.hpp"

namespace serrate {

using namespace detail;

namespace {

struct RollingAttrs {
  int axis;
  RollingOp op;
  SERRATE_ATTRS(axis, op)
};

// (batch, size): for a row that starts a block, a slot that rises with the row. Otherwise -1.
constexpr Primitive kBlockSlots = inlined([](const Call& call) {
  const AxisLayout along(Array(call.inputs[0]), 1);
  const Array size(call.inputs[1]);
  const Array segment =
      detail::call(kSegmentIndex, {value_of(along.rows)}, AlongAttrs{kRaggedAxis});
  const Array slot = segment + floor_divide(along.start + along.position, size);
  return where(equal(along.position % size, 0), slot, -1);
});

// (each slot's first row or -1, total). An unused slot is empty.
constexpr Primitive kBlockOffsets = inlined([](const Call& call) {
  const Array first(call.inputs[0]);
  return cumulative_min(where(first < 0, Array(call.inputs[1]), first), {.reverse = true});
});

// Each segment cut into blocks. Their number is a bound, so that the host waits for nothing.
Segments blocks_of(const Ragged& x, std::int64_t size) {
  const SegmentTable& table = *value_of(x)->segments;
  const Array slots = call(kBlockSlots, {value_of(x), integer(size)});
  const Array all =
      blank("rolling", {table.count + table.total / size + 1}, DType::int64, x.device());
  const Array first = inverse_ids(Ragged(slots).values(), all);
  const Array offsets = call(kBlockOffsets, {value_of(first), integer(table.total)});
  return Segments(share(segments_value(
      table.is_checked_on_device
          ? device_checked_segment_table(*value_of(offsets), true, table.total, &table)
          : make_segment_table(*value_of(offsets), table.total,
                               std::min(size, table.max_length)))));
}

// (prefixes, suffixes, size), RollingAttrs.
constexpr Primitive kJoinBlocks = inlined([](const Call& call) {
  const RollingOp op = call.attrs.as<RollingAttrs>().op;
  const Array prefix(call.inputs[0]);
  const Array size(call.inputs[2]);
  const AxisLayout along(prefix, 1);
  const Array rows = along.position + 1;
  const Array straddles = (rows > size) & (rows % size > 0);
  const Array ids = where(straddles, along.start + rows - size, -1);
  const Array suffix = gather(Array(call.inputs[1]), ids, 2, Coverage::distinct);
  const Array both = op == RollingOp::max   ? maximum(suffix, prefix)
                     : op == RollingOp::min ? minimum(suffix, prefix)
                                            : suffix + prefix;
  Array total = where(padded_to_rank(straddles, prefix.ndim()), both, prefix);
  if (op != RollingOp::mean) return total;
  return total / padded_to_rank(converted(minimum(rows, size), total.dtype()), total.ndim());
});

Ragged windows_by_scans(const Ragged& x, std::int64_t size, RollingOp op) {
  const auto scan = op == RollingOp::max   ? cumulative_max
                    : op == RollingOp::min ? cumulative_min
                                           : cumulative_sum;
  const Ragged blocks(x.values(), blocks_of(x, size));
  const auto scanned = [&](bool reverse) {
    return value_of(x.with_values(Ragged(scan(blocks, {.axis = 1, .reverse = reverse})).values()));
  };
  return call(kJoinBlocks, {scanned(false), scanned(true), integer(size)}, RollingAttrs{1, op});
}

Segments equal_segments(const Segmentation& lines, Device device) {
  const Tensor offsets = arange(0, lines.total() + 1, lines.length, DType::int64, device);
  return Segments(
      share(segments_value(make_segment_table(*value_of(offsets), lines.total(), lines.length))));
}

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
  const WindowLaunch launch = {lines, op, rows.dtype, size, width, rows.memory(), result.memory()};
  if (engine_of(rows.device).try_run(launch)) return;

  result.buffer = nullptr;
  const Ragged x(
      reshape(Array(share(view_of(rows))), width > 1 ? Shape{total, width} : Shape{total}),
      table ? Segments(share(segments_value(table))) : equal_segments(lines, rows.device));
  result.buffer = contiguous(flat(*value_of(windows_by_scans(x, size, op)))).buffer;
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
