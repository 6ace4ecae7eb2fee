// Turns a step into a launch of the map or the segment kernel family.
//
// Elementwise work goes to the map family, which takes any strides. Anything that reduces, scans,
// gathers rows or has an operand per segment goes to the segment family, which sees the step's
// domain as segments of rows of columns (see layout.hpp). An operand that isn't contiguous in that
// order is copied first, unless its rows are evenly strided and read only once. A gather's
// source is read where it lies (see strided_source.hpp).
#include "graph/launch/launch.hpp"

#include "core/scalar.hpp"
#include "graph/launch/axis_order.hpp"
#include "graph/launch/layout.hpp"
#include "graph/launch/strided_source.hpp"
#include "graph/memory.hpp"
#include "graph/primitives.hpp"
#include "graph/segments.hpp"
#include "program/engine.hpp"
#include "program/operand_budget.hpp"

namespace serrate::detail {
namespace {

using Scalars = SmallVector<std::uint64_t, 4>;

// Whether a step's lookups should read through strides, rather than from contiguous copies.
bool looks_up_strided(const Step& step, const Values& values) {
  return step.strided_program && std::ranges::any_of(step.loads, [&](const Load& load) {
           const Value& source = *values[load.node];
           return load.is_looked_up() && !is_row_major(source) &&
                  !prefers_copy(source, element_count(*values[step.group.domain]));
         });
}

// The Program that a step runs on these values, with its scalars.
struct ChosenProgram {
  ChosenProgram(const Step& step, const Values& values)
      : is_strided(looks_up_strided(step, values)),
        program(is_strided ? *step.strided_program : *step.program) {
    if (!is_strided) {
      for (const int node : step.scalars) scalars.push_back(values[node]->bits);
      return;
    }
    for (const auto [node, word] : step.strided_scalars) {
      scalars.push_back(word < 0 ? values[node]->bits : axes_of(*values[node]).words[word]);
    }
  }

  // The element of a lookup's source from which the Program counts.
  Value start_of(const Value& source) const {
    Value start = is_strided ? flat(source) : contiguous(flat(source));
    if (is_strided && element_count(source) > 0) start.offset += axes_of(source).lowest;
    start.shape = start.strides = {};
    return start;
  }

  static StridedAxes axes_of(const Value& source) {
    const Value dense = flat(source);
    return {dense, dense.rank()};
  }

  bool is_strided;
  const Program& program;
  Scalars scalars;
};

void launch_map_step(const Step& step, Values& values, const ChosenProgram& chosen) {
  const bool ragged = values[step.group.domain]->is_ragged();
  std::vector<Value> flattened;
  const bool looks_up = std::ranges::any_of(step.loads, &Load::is_gather_source);
  if (ragged || looks_up) flattened.reserve(step.loads.size() + step.group.stored.size());
  const auto dense = [&](const Value& value) {
    return ragged ? &flattened.emplace_back(flat(value)) : &value;
  };
  SmallVector<const Value*, 4> inputs;
  SmallVector<const Value*, 4> outputs;
  for (const Load& load : step.loads) {
    if (load.is_gather_source) {
      inputs.push_back(&flattened.emplace_back(chosen.start_of(*values[load.node])));
    } else {
      inputs.push_back(dense(*values[load.node]));
    }
  }
  const AxisOrder order = memory_order(step, values);
  for (const Member member : step.group.stored) {
    Value output = *values[member.node];
    if (!order.empty()) output.strides = strides_in_order(output.shape, order, Extent::full, 0);
    allocate(output);
    values[member.node] = share(std::move(output));
    outputs.push_back(dense(*values[member.node]));
  }
  run_map(chosen.program, inputs, outputs, chosen.scalars);
}

// The inputs of a segment launch, with the copies that they need.
class SegmentInputs {
 public:
  SegmentInputs(const Step& step, const Values& values, const SegmentLayout& layout,
                const ChosenProgram& chosen)
      : values_(values),
        chosen_(chosen),
        domain_(values[step.group.domain]),
        layout_(layout),
        reads_once_(step.program->passes.size() == 1),
        budget_(std::ssize(step.group.stored), step.program->checks) {
    for (const Load& load : step.loads) budget_.add_input(load.ids >= 0);
    for (const Load& load : step.loads) operands.push_back(operand(load));
  }

  SmallVector<SegmentOperand, 4> operands;

 private:
  Memory held(const Value& value) {
    const Value rows = contiguous(value);
    holders_.push_back(rows.buffer);
    return rows.memory();
  }

  SegmentOperand operand(const Load& load) {
    ValuePtr value = values_[load.node];
    if (load.is_looked_up()) return {held(chosen_.start_of(*value)), Along::nothing, false};
    if (load.ids >= 0) {
      const ValuePtr& ids = values_[load.ids];
      if (is_row_major(*value) || prefers_copy(*value, element_count(*domain_))) {
        return gathered(*value, ids);
      }
      if (const auto in_place = gathered_in_place(flat(*value), ids)) return *in_place;
      value = gathered_first(flat(*value), ids);
    }

    const ValuePtr& reader = load.extent == Extent::full ? domain_ : values_[load.reader];
    const bool meets_table = layout_.has_segment_table() && load.extent == Extent::full;
    if (meets_table ? layout_.splits_rows(*value) : is_per_segment(*value, *reader)) {
      if (load.extent == Extent::full && can_gather_by_segment(*value) &&
          budget_.try_add_ids_or_strides()) {
        return gathered(*value, segment_ids(value->ragged_axes() + 1));
      }
      value = apply(kBroadcastLike, {value, reader});
    } else if (meets_table && is_per_segment(*value, *reader)) {
      value = for_each_segment(value);
    }
    holders_.push_back(nullptr);
    const SegmentOperand result =
        layout_.operand(*value, load.extent, reads_once_ && budget_.has_room(), holders_.back());
    if (result.strides) budget_.try_add_ids_or_strides();
    return result;
  }

  // Whether a per-segment operand can be broadcast to the rows by gathering with segment ids, which
  // avoids materializing it.
  bool can_gather_by_segment(const Value& value) const {
    const int first = domain_->first_trailing_axis();
    return layout_.reduces_within(first) &&
           std::ranges::equal(std::span(value.shape).subspan(first),
                              std::span(domain_->shape).subspan(first));
  }

  // For each row, the index in the whole batch of the segment of this ragged axis that holds it.
  ValuePtr segment_ids(int axis) const {
    const int end = domain_->first_trailing_axis();
    const ValuePtr rows = share(spec({domain_->shape.begin(), domain_->shape.begin() + end},
                                     DType::int64, domain_->device, domain_->segments));
    return apply(kBroadcastLike,
                 {apply(kSegmentIndex, {rows}, AlongAttrs{axes_between(axis, end)}), rows});
  }

  // Repeats an operand from further out, so that it has a value for each segment of the launch.
  ValuePtr for_each_segment(const ValuePtr& value) const {
    if (value->ragged_axes() == layout_.first_axis() - 1) return value;
    Dims shape = value->shape;
    std::copy_n(domain_->shape.begin(), layout_.first_axis(), shape.begin());
    const Value like = spec(std::move(shape), value->dtype, value->device, domain_->segments);
    return apply(kBroadcastLike, {value, share(like)});
  }

  // Ids that each select a row of the launch, or else a whole segment.
  ValuePtr launch_ids(const ValuePtr& ids) const {
    const bool picks_segments = layout_.reduces_within(ids->rank());
    const std::int64_t each = picks_segments ? layout_.segments_after(ids->rank()) : 1;
    return each == 1 ? ids : split_ids(*ids, each);
  }

  SegmentOperand gathered(const Value& source, const ValuePtr& ids) {
    return {.memory = held(source),
            .along = layout_.reduces_within(ids->rank()) ? Along::position : Along::row,
            .ids = held(*launch_ids(ids)),
            .table_rows = element_count(source) / std::max<std::int64_t>(layout_.width(), 1)};
  }

  // A gather from a strided source, if the elements that one id selects are evenly spaced. Where
  // the rows are not, the ids become offsets.
  std::optional<SegmentOperand> gathered_in_place(Value source, const ValuePtr& ids) {
    const bool picks_segments = layout_.reduces_within(ids->rank());
    const int leading =
        source.rank() - (picks_segments ? layout_.reduced_axes() : domain_->rank() - ids->rank());
    const auto row = merged_stride(source, 0, leading);
    const auto column = merged_stride(source, leading, source.rank());
    if (!row && StridedAxes::word_count(leading) > kMaxScalars) return gathered(source, ids);
    if (!column || !budget_.try_add_ids_or_strides()) return {};
    ValuePtr rows = launch_ids(ids);
    if (!row) {
      const StridedAxes axes(source, leading);
      rows = strided_offsets(rows, axes);
      source.offset += axes.lowest;
    }
    return SegmentOperand{.memory = source.memory(),
                          .along = picks_segments ? Along::position : Along::row,
                          .ids = held(*rows),
                          .strides = RowStrides{row.value_or(1), *column}};
  }

  // The gathered rows in memory, from a launch of their own in which each id selects a run along
  // the last axis. Those are evenly spaced in any source.
  ValuePtr gathered_first(Value source, const ValuePtr& ids) const {
    const int last = source.rank() - 1;
    const int between = domain_->rank() - ids->rank() - 1;
    const std::int64_t each = product(std::span(source.shape).first(last).last(between));
    const ValuePtr runs = each == 1 ? ids : split_ids(*ids, each);
    const ValuePtr rows = apply(kGatherRows, {share(std::move(source)), runs}, RowsAttrs{last});
    Value whole = spec_like(*domain_, rows->dtype);
    whole.buffer = rows->buffer;
    whole.offset = rows->offset;
    return share(std::move(whole));
  }

  // For a gather whose rows each span `each` segments of the launch: expands id i to the ids i *
  // each + (0, ..., each - 1). A negative id is repeated unchanged.
  static ValuePtr split_ids(const Value& ids, std::int64_t each) {
    static constexpr Primitive kSplit{
        .name = "gather",
        .role = Role::composite,
        .infer = nullptr,
        .expand = [](const Call& call) {
          const auto combine = [](Op op, const Inputs& operands) {
            return apply(kElementwise, operands, ElementwiseAttrs{op, DType::int64});
          };
          const ValuePtr& id = call.inputs[0];
          const ValuePtr first = combine(Op::multiply, {id, call.inputs[2]});
          const ValuePtr is_negative =
              combine(Op::less, {id, scalar_value("gather", 0, DType::int64)});
          return Array(
              combine(Op::where, {is_negative, id, combine(Op::add, {first, call.inputs[1]})}));
        }};
    Value column = flat(ids);
    column.shape.push_back(1);
    column.strides.push_back(1);
    const ValuePtr parts =
        apply(kPosition, {share(spec({each}, DType::int64, ids.device))}, AlongAttrs{only(0)});
    return apply(kSplit,
                 {share(std::move(column)), parts, scalar_value("gather", each, DType::int64)});
  }

  const Values& values_;
  const ChosenProgram& chosen_;
  ValuePtr domain_;
  const SegmentLayout& layout_;
  bool reads_once_;
  OperandBudget budget_;
  SmallVector<BufferPtr, 4> holders_;
};

void launch_segment_step(const Step& step, Values& values, const ChosenProgram& chosen,
                         AxisSet axes) {
  const ValuePtr domain = values[step.group.domain];
  const AxisOrder order = memory_order(step, values);
  const SegmentLayout layout(*domain, axes, order);
  const SegmentInputs inputs(step, values, layout, chosen);

  SmallVector<Memory, 4> outputs;
  bool has_work = false;
  for (const Member member : step.group.stored) {
    Value output = *values[member.node];
    output.strides = member.extent == Extent::full ? layout.output_strides()
                     : order.empty() ? row_major(output.shape)
                                     : strides_in_order(domain->shape, order, member.extent, axes);
    allocate(output);
    has_work = has_work || element_count(output) > 0;
    outputs.push_back(output.memory());
    values[member.node] = share(std::move(output));
  }

  if (!has_work) return;
  const SegmentTablePtr table =
      layout.has_segment_table()
          ? scaled(merged(domain->segments, layout.first_axis()), layout.rows_per_row())
          : nullptr;
  engine_for(chosen.program, domain->device)
      .run(SegmentLaunch{{table.get(), layout.count(), layout.length()},
                         chosen.program,
                         layout.width(),
                         inputs.operands,
                         outputs,
                         chosen.scalars});
}

// The axes that become the segment family's rows, or nothing if the map family can run the step.
std::optional<AxisSet> axes_to_launch(const Step& step, const Values& values) {
  if (step.group.axes) return step.group.axes;
  const Value& domain = *values[step.group.domain];
  int first_broadcast = 0;  // The first ragged axis that the finest per-segment operand lacks.
  int leading = 0;
  for (const Load& load : step.loads) {
    const Value& operand = *values[load.node];
    if (load.ids >= 0) leading = values[load.ids]->rank();
    if (!load.is_gather_source && is_per_segment(operand, domain)) {
      first_broadcast = std::max(first_broadcast, operand.ragged_axes() + 1);
    }
  }
  const int end = domain.first_trailing_axis();
  if (first_broadcast > 0 && leading <= end) return axes_between(first_broadcast, end);
  return leading > 0 ? std::optional(first_axes(leading)) : std::nullopt;
}

}  // namespace

void launch_step(const Step& step, Values& values) {
  if (step.group.stored.empty()) return;
  const ChosenProgram chosen(step, values);
  if (const std::optional<AxisSet> axes = axes_to_launch(step, values)) {
    launch_segment_step(step, values, chosen, *axes);
  } else {
    launch_map_step(step, values, chosen);
  }
}

}  // namespace serrate::detail
