// Fits a step's values to a kernel family.
//
// Elementwise work goes to the map family, which takes any strides. Anything that reduces, or has
// an operand per segment, goes to the segment family. There each axis of the domain counts
// segments, rows or columns, and an operand that isn't contiguous in that order is copied first.
#include "graph/bind.hpp"

#include <array>

#include "graph/memory.hpp"
#include "graph/primitives.hpp"
#include "graph/tables.hpp"
#include "program/engine.hpp"

namespace serrate::detail {
namespace {

using Scalars = SmallVector<std::uint64_t, 4>;

// Whether a dense operand of a ragged reader has a value for each segment.
bool is_per_segment(const Value& operand, const Value& reader) {
  return reader.is_ragged() && !operand.is_ragged() && operand.rank() == reader.rank() &&
         operand.shape[0] == reader.shape[0];
}

void launch_map(const Step& step, Values& values, const Scalars& scalars) {
  const bool ragged = values[step.group.domain]->is_ragged();
  std::vector<Value> flattened;
  if (ragged) flattened.reserve(step.loads.size() + step.group.stored.size());
  const auto dense = [&](const Value& value) {
    return ragged ? &flattened.emplace_back(flat(value)) : &value;
  };
  SmallVector<const Value*, 4> inputs;
  SmallVector<const Value*, 4> outputs;
  for (const Load& load : step.loads) inputs.push_back(dense(*values[load.node]));
  for (const Member member : step.group.stored) {
    Value output = *values[member.node];
    allocate(output);
    values[member.node] = share(std::move(output));
    outputs.push_back(dense(*values[member.node]));
  }
  run_map(*step.program, inputs, outputs, scalars);
}

// The domain as segments of rows of columns.
class Layout {
 public:
  Layout(const Value& domain, AxisSet axes)
      : domain_(domain),
        sizes_(domain.shape),
        axes_(axes),
        by_table_(domain.is_ragged() && has(axes, 1) && !has(axes, 0)) {
    if (domain.is_ragged()) {  // Rows are numbered through the batch.
      sizes_[1] = domain.segments->total;
      if (!by_table_) sizes_[0] = 1;
    }
    for (int axis = 0; axis < domain.rank(); ++axis) {
      const bool outer = by_table_ ? axis == 0 : axes == 0 || (axes >> axis) != 0;
      parts_[has(axes, axis) ? kRows : outer ? kSegments : kColumns].push_back(axis);
    }
  }

  // Whether the segments are a Ragged's own, rather than all of one length.
  bool by_table() const { return by_table_; }
  std::int64_t count() const { return size_of_part(kSegments); }
  std::int64_t length() const { return by_table_ ? 0 : size_of_part(kRows); }
  std::int64_t width() const { return size_of_part(kColumns); }

  // How many rows each row of a Ragged becomes, when trailing axes are reduced with it.
  std::int64_t rows_per_row() const {
    std::int64_t factor = 1;
    for (const int axis : parts_[kRows]) factor *= axis == 1 ? 1 : sizes_[axis];
    return factor;
  }

  // Whether a dense operand changes along trailing axes that are reduced with the ragged one.
  bool splits_rows(const Value& value, Extent extent) const {
    return by_table_ && !value.is_ragged() && varies(aligned(value, extent), kRows);
  }

  // `holder` keeps a copy alive, if one is needed.
  SegmentOperand operand(const Value& value, Extent extent, BufferPtr& holder) const {
    const Aligned view = aligned(value, extent);
    const bool rows = extent == Extent::full && varies(view, kRows);
    const bool segments = parts_[kSegments].empty() ? rows : varies(view, kSegments);
    const bool columns = width() == 1 || varies(view, kColumns);

    Value matrix = value;
    matrix.form = Form::tensor;
    matrix.segments = nullptr;
    matrix.shape = matrix.strides = {};
    const std::array included = {segments && !(by_table_ && rows), rows, columns};
    for (const int part : {kSegments, kRows, kColumns}) {
      for (const int axis : included[part] ? parts_[part] : Part{}) {
        matrix.shape.push_back(sizes_[axis]);
        matrix.strides.push_back(view.strides[axis]);
      }
    }
    matrix = contiguous(matrix);
    holder = matrix.buffer;
    const Along along = rows       ? (segments ? Along::row : Along::position)
                        : segments ? Along::segment
                                   : Along::nothing;
    return {matrix.memory(), along, columns};
  }

  // The strides of a full-size output, which is stored in the order of the parts.
  Dims output_strides() const {
    Dims strides(sizes_.size(), 0);
    std::int64_t stride = 1;
    for (const int part : {kColumns, kRows, kSegments}) {
      for (auto i = std::ssize(parts_[part]) - 1; i >= 0; --i) {
        const int axis = parts_[part][i];
        if (axis == 0 && domain_.is_ragged()) continue;
        strides[axis] = stride;
        stride *= std::max<std::int64_t>(sizes_[axis], 1);
      }
    }
    return strides;
  }

 private:
  using Part = SmallVector<int, 6>;
  static constexpr int kSegments = 0;
  static constexpr int kRows = 1;
  static constexpr int kColumns = 2;

  // An operand seen along the axes of the domain.
  struct Aligned {
    Dims strides;
    AxisSet spans = 0;  // The axes on which it has the domain's size, without being broadcast.
  };

  Aligned aligned(const Value& value, Extent extent) const {
    Aligned view{.strides = Dims(sizes_.size(), 0)};
    int own = value.rank();
    for (int axis = domain_.rank() - 1; axis >= 0 && own > 0; --axis) {
      if (extent == Extent::squeezed && has(axes_, axis)) continue;
      if (value.shape[--own] != domain_.shape[axis]) continue;
      view.strides[axis] = value.strides[own];
      const bool of_batch = value.is_ragged() && own < 2;
      if (of_batch || value.strides[own] != 0 || value.shape[own] == 1) view.spans |= only(axis);
    }
    return view;
  }

  // Where a part has size 1 either answer is right. Giving the one that a larger size would give
  // spares a GPU from compiling again.
  bool varies(const Aligned& view, int part) const {
    bool spans_all = true;
    bool all_ones = true;
    for (const int axis : parts_[part]) {
      const bool is_one = domain_.shape[axis] == 1;
      if (has(view.spans, axis) && !is_one) return true;
      spans_all = spans_all && has(view.spans, axis);
      all_ones = all_ones && is_one;
    }
    return all_ones && spans_all;
  }

  std::int64_t size_of_part(int part) const {
    Dims sizes;
    for (const int axis : parts_[part]) sizes.push_back(sizes_[axis]);
    return product(sizes);
  }

  const Value& domain_;
  Dims sizes_;
  AxisSet axes_;
  bool by_table_;
  std::array<Part, 3> parts_;
};

void launch_segments(const Step& step, Values& values, const Scalars& scalars) {
  const ValuePtr domain = values[step.group.domain];
  const Layout layout(*domain, step.group.axes.value_or(kRaggedAxis));

  SmallVector<SegmentOperand, 4> inputs;
  SmallVector<BufferPtr, 4> holders(step.loads.size(), nullptr);
  for (const Load& load : step.loads) {
    ValuePtr value = values[load.node];
    const ValuePtr& reader = load.extent == Extent::full ? domain : values[load.reader];
    if (layout.by_table() ? layout.splits_rows(*value, load.extent)
                          : is_per_segment(*value, *reader)) {
      value = apply(kBroadcastLike, {value, reader});
    }
    inputs.push_back(layout.operand(*value, load.extent, holders[inputs.size()]));
  }

  SmallVector<Memory, 4> outputs;
  bool has_work = false;
  for (const Member member : step.group.stored) {
    Value output = *values[member.node];
    output.strides =
        member.extent == Extent::full ? layout.output_strides() : row_major(output.shape);
    allocate(output);
    has_work = has_work || element_count(output) > 0;
    outputs.push_back(output.memory());
    values[member.node] = share(std::move(output));
  }

  if (!has_work) return;
  const SegmentTablePtr table =
      layout.by_table() ? scaled(domain->segments, layout.rows_per_row()) : nullptr;
  engine_for(*step.program, domain->device)
      .run(SegmentLaunch{*step.program, table.get(), layout.count(), layout.length(),
                         layout.width(), inputs, outputs, scalars});
}

}  // namespace

void launch(const Step& step, Values& values) {
  if (step.group.stored.empty()) return;
  Scalars scalars;
  for (const int node : step.scalars) scalars.push_back(values[node]->bits);
  const auto per_segment = [&](const Load& load) {
    return is_per_segment(*values[load.node], *values[step.group.domain]);
  };
  if (step.group.axes || std::ranges::any_of(step.loads, per_segment)) {
    launch_segments(step, values, scalars);
  } else {
    launch_map(step, values, scalars);
  }
}

}  // namespace serrate::detail
