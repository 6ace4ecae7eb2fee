// shift and roll, which move entries along one axis. Each is a gather, so that it fuses. An eager
// call on a dense axis copies two slices instead, which needs no index for each element.
#include "core/message.hpp"
#include "graph/memory.hpp"
#include "ops/adjoints.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/selection.hpp"
#include "serrate/creation.hpp"
#include "serrate/manipulation.hpp"
#include "serrate/math.hpp"
#include "serrate/scans.hpp"

namespace serrate {

using namespace detail;

namespace {

// Both take (x, n), AxisAttrs. A shift also takes its fill, unless that is 0.

Array gather_shifted(const Call& call) {
  const Array x(call.inputs[0]);
  const int axis = call.attrs.as<AxisAttrs>().axis;
  const AxisLayout along(x, axis);
  const Array source = along.position - Array(call.inputs[1]);
  const Array exists = (source >= 0) & (source < along.length);
  Array moved = gather(x, where(exists, along.start + source, -1), axis + 1, Coverage::distinct);
  if (call.inputs.size() == 2) return moved;
  return where(padded_to_rank(exists, x.ndim()), moved, Array(call.inputs[2]));
}

Array gather_rolled(const Call& call) {
  const Array x(call.inputs[0]);
  const int axis = call.attrs.as<AxisAttrs>().axis;
  const AxisLayout along(x, axis);
  const Array source = along.position - Array(call.inputs[1]) % along.length;
  return gather(x, along.start + where(source < 0, source + along.length, source), axis + 1,
                Coverage::complete);
}

// Writes an eager call's result in runs of entries along its dense axis.
class SliceCopier {
 public:
  SliceCopier(const Call& call, const Value& result)
      : from_(flat(call.input(0))),
        to_(flat(result)),
        axis_(call.attrs.as<AxisAttrs>().axis - result.ragged_axes()) {}

  std::int64_t size() const { return to_.shape[axis_]; }

  void copy(std::int64_t to, std::int64_t from, std::int64_t count) const {
    if (count > 0) copy_into(slice(to_, to, count), slice(from_, from, count));
  }

  void fill(std::int64_t to, std::int64_t count, const ValuePtr& scalar) const {
    if (count == 0) return;
    const ValuePtr one_element = share(spec({}, to_.dtype, to_.device));
    copy_into(slice(to_, to, count), *apply(kBroadcastLike, {scalar, one_element}));
  }

 private:
  Value slice(Value view, std::int64_t start, std::int64_t count) const {
    view.offset += start * view.strides[axis_];
    view.shape[axis_] = count;
    return view;
  }

  Value from_;
  Value to_;
  int axis_;
};

void copy_shifted(const Call& call, Value& result) {
  allocate(result);
  if (element_count(result) == 0) return;
  const SliceCopier slices(call, result);
  const auto n = static_cast<std::int64_t>(call.input(1).bits);
  const std::int64_t vacated = std::min(std::abs(n), slices.size());
  const std::int64_t kept = slices.size() - vacated;
  slices.copy(n > 0 ? vacated : 0, n > 0 ? 0 : vacated, kept);
  slices.fill(n > 0 ? 0 : kept, vacated,
              call.inputs.size() > 2 ? call.inputs[2] : scalar_value("shift", false, result.dtype));
}

void copy_rolled(const Call& call, Value& result) {
  allocate(result);
  if (element_count(result) == 0) return;
  const SliceCopier slices(call, result);
  const std::int64_t size = slices.size();
  const std::int64_t rest = static_cast<std::int64_t>(call.input(1).bits) % size;
  const std::int64_t wrapped = rest < 0 ? rest + size : rest;
  slices.copy(wrapped, 0, size - wrapped);
  slices.copy(0, size - wrapped, wrapped);
}

// One op, for each kind of axis.
struct Mover {
  constexpr Mover(std::string_view name, Array (*gathers)(const Call&),
                  void (*copies)(const Call&, Value&))
      : ragged{.name = name, .role = Role::composite, .infer = infer_like_input, .expand = gathers},
        dense(ragged) {
    dense.run = copies;
  }

  Array operator()(const Inputs& inputs, int axis) const {
    return call(inputs[0]->shape[axis] == kRagged ? ragged : dense, inputs, AxisAttrs{axis});
  }

  Primitive ragged;
  Primitive dense;
};

constexpr Mover kShift("shift", gather_shifted, copy_shifted);
constexpr Mover kRoll("roll", gather_rolled, copy_rolled);

}  // namespace

Array shift(const Array& x, std::int64_t n, const ShiftOptions& options) {
  constexpr std::string_view kOp = "shift";
  // Subtracting it from a position cannot overflow.
  constexpr std::int64_t kFar = std::int64_t{1} << 62;
  const int axis = single_axis(kOp, x, options.axis);
  check_holds(kOp, "the fill", x.dtype(), options.fill);
  Inputs inputs = {value_of(x), integer(std::clamp(n, -kFar, kFar))};
  const ValuePtr fill = scalar_value(kOp, options.fill, x.dtype());
  if (!fill->integral || fill->bits != 0) inputs.push_back(fill);
  return kShift(inputs, axis);
}

Array roll(const Array& x, const Shape& shifts, const Axes& axis) {
  const Shape axes = axis.list().value_or(Shape{0});
  if (shifts.size() != 1 && !axis.list()) {
    fail<ValueError>("roll: needs one shift if there is no axis, got ", shifts.size(), ".");
  }
  if (shifts.size() != 1 && shifts.size() != axes.size()) {
    fail<ValueError>("roll: needs one shift, or one for each of ", axes.size(), " axes, got ",
                     shifts.size(), ".");
  }
  if (!axis.list()) {
    const Tensor rolled = kRoll({value_of(as_vector(x)), integer(shifts[0])}, 0);
    return with_rows(x, reshape_like(rolled, rows_of(x)));
  }
  Array rolled = axes.empty() ? copy(x) : x;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    rolled = kRoll({value_of(rolled), integer(shifts[i % shifts.size()])},
                   single_axis("roll", x, axes[i]));
  }
  return rolled;
}

}  // namespace serrate
