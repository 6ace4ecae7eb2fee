// Indexing that gives a batch new lengths, by segments and by slices of each; and checks of masks.
#include "ops/indexing/selection.hpp"

#include "core/message.hpp"
#include "graph/segments.hpp"
#include "ops/adjoints.hpp"
#include "ops/index_math.hpp"
#include "ops/nesting.hpp"
#include "serrate/indexing.hpp"
#include "serrate/math.hpp"

namespace serrate {

using namespace detail;

namespace {

// (x, mask), AxisAttrs. It throws unless the mask's shape matches.
constexpr Primitive kMaskFits{
    .name = "guard",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const Value& x = call.input(0);
          const Value& mask = call.input(1);
          const int first = call.attrs.as<AxisAttrs>().axis;
          common_device("index", call.inputs);
          if (first == 0) {
            check_same_lengths("index: a batch and its mask", x.segments, mask.segments);
          }
          for (int axis = 0; axis < mask.rank(); ++axis) {
            const std::int64_t size = x.shape[first + axis];
            if (differ(mask.shape[axis], size) ||
                (mask.shape[axis] == kRagged) != (size == kRagged)) {
              fail<IndexError>("index: a mask of shape ", format_shape(mask.shape),
                               " does not match shape ", format_shape(x.shape), " from axis ",
                               first, ".");
            }
          }
          return verdict(true);
        },
};

// (segments, first rows, step): the ids first + position * step, for each row of each segment.
constexpr Primitive kSpacedRows = inlined([](const Call& call) {
  const Array position = positions_along(blank_rows(Segments(call.inputs[0])), kRaggedAxis);
  return insert_axes(Array(call.inputs[1]), only(1)) + position * Array(call.inputs[2]);
});

Ragged spaced_ids(const Array& lengths, const Array& firsts, std::int64_t step) {
  const Segments segments = Segments::from_lengths(lengths);
  return call(kSpacedRows, {value_of(segments), value_of(firsts), integer(step)});
}

struct SegmentSliceAttrs {
  bool backward;
  SERRATE_ATTRS(backward)
};

// Slices each segment, for the two primitives below. They take (first rows, start, stop, abs(step),
// ends).
class Slices {
 public:
  explicit Slices(const Call& call) : call_(call) {}

  Array first_rows() const { return starts_ + bound(1); }

  Array lengths() const {
    const Array span = backward_ ? bound(1) - bound(2) : bound(2) - bound(1);
    return where(span > 0, floor_divide(span - 1, Array(call_.inputs[3])) + 1, 0);
  }

 private:
  // slice_bound, for each segment's own length.
  Array bound(int input) const {
    Array given = broadcast_like(Array(call_.inputs[input]), sizes_);
    if (given.dtype() == DType::uint64) given = minimum(given, kLargest);
    given = converted(given, DType::int64);
    const int first = backward_ ? -1 : 0;
    return clip(where(given < 0, given + sizes_, given), first, sizes_ + first);
  }

  const Call& call_;
  bool backward_ = call_.attrs.as<SegmentSliceAttrs>().backward;
  Array starts_ = Array(call_.inputs[0]);
  Array sizes_ = Array(call_.inputs[4]) - starts_;
};

constexpr Primitive kSliceFirsts =
    inlined([](const Call& call) { return Slices(call).first_rows(); });
constexpr Primitive kSliceLengths =
    inlined([](const Call& call) { return Slices(call).lengths(); });

Ragged ids_in_slices(const RowSpans& spans, const ValuePtr& start, const ValuePtr& stop,
                     std::int64_t step) {
  const Inputs inputs = {value_of(spans.starts), start, stop, integer(std::abs(step)),
                         value_of(spans.ends)};
  const Attrs attrs = SegmentSliceAttrs{.backward = step < 0};
  return spaced_ids(call(kSliceLengths, inputs, attrs), call(kSliceFirsts, inputs, attrs), step);
}

// (batch, bounds). It throws unless there is one bound, or one for each segment.
constexpr Primitive kBoundsFit{
    .name = "guard",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const Value& bounds = call.input(1);
          common_device("slice_segments", call.inputs);
          if (bounds.rank() > 1 ||
              (bounds.rank() == 1 && differ(bounds.shape[0], call.input(0).shape[0]))) {
            fail<ValueError>("slice_segments: ragged shape ", format_shape(call.input(0).shape),
                             " needs a bound for each segment, got shape ",
                             format_shape(bounds.shape), ".");
          }
          return verdict(true);
        },
};

ValuePtr checked_bound(const OuterAxes& outer, const Ragged& x, const Operand& bound) {
  if (const Array* array = bound.array()) {
    check_ids("slice_segments", *array);
    const int rank = array->ndim() == 0 ? 0 : std::max(array->ndim(), outer.count() + 1);
    const Array bounds = outer.strip(padded_to_rank(*array, rank));
    apply(kBoundsFit, {value_of(x), value_of(bounds)});
    return value_of(bounds);
  }
  const Scalar number = *bound.scalar();
  if (default_dtype(number) != DType::int64) {
    fail<TypeError>("slice_segments: a bound must be an integer, got ", format_scalar(number), ".");
  }
  if (holds(DType::int64, number)) return integer(number.integer());
  return integer(number.real() < 0 ? -kLargest : kLargest);
}

}  // namespace

void detail::check_mask(const Array& x, const Array& mask, int axis) {
  apply(kMaskFits, {value_of(x), value_of(mask)}, AxisAttrs{axis});
}

void detail::check_segment_ids(std::string_view op, const Array& ids) {
  if (ids.ndim() == 1) return;
  std::string key;
  for (int axis = 0; axis < ids.ragged_axes(); ++axis) key += ":, ";
  fail<IndexError>(
      op, ": the ids of segments must be a vector, got shape ", format_shape(value_of(ids)->shape),
      ".", ids.is_ragged() ? message(" For rows of each segment, use x[", key, "ids].") : "");
}

Ragged detail::select_segments(Indexer indexer, const Ragged& x, const Array& ids,
                               Coverage coverage) {
  check_segment_ids(label_of(indexer), ids);
  return gather_segments(x, checked(indexer, ids, size_along(x, kBatchAxis)), coverage);
}

Ragged detail::gather_segments(const Ragged& x, const Array& ids, Coverage coverage) {
  const auto [all_starts, all_ends] = row_spans(x);
  const Array starts = gather(all_starts, ids, 1, coverage);
  const Ragged rows = spaced_ids(gather(all_ends, ids, 1, coverage) - starts, starts, 1);
  return gather_entries(x, rows, coverage);
}

Array detail::gather_entries(const Ragged& x, const Array& ids, Coverage coverage) {
  if (x.ragged_axes() == 1) return gather(x, ids, 2, coverage);
  const Ragged entries = as_batch(ids);
  const Coverage of_rows = coverage == Coverage::single ? Coverage::distinct : coverage;
  return entries.with_values(gather_segments(x.values<Ragged>(), entries.values(), of_rows));
}

Ragged detail::as_batch(const Array& ids) {
  if (ids.is_ragged()) return ids;
  return {as_vector(ids), Segments::from_lengths(remove_axes(count_along(ids, only(1)), only(1)))};
}

Ragged detail::strided_segments(const Ragged& x, const Slice& slice) {
  return select_segments(Indexer::index, x, index(flat_index(blank_axes(x, 0, 1)), {slice}),
                         Coverage::distinct);
}

RowSpans detail::row_spans(const Ragged& x) {
  const Array offsets = x.segments().offsets();
  return {sliced(offsets, 0, {.stop = -1}), sliced(offsets, 0, {.start = 1})};
}

Ragged detail::sliced_row_ids(const RowSpans& spans, const Slice& slice) {
  const bool backward = slice.step < 0;
  return ids_in_slices(spans, integer(slice.start.value_or(backward ? kLargest : 0)),
                       integer(slice.stop.value_or(backward ? -kLargest : kLargest)),
                       std::max(slice.step, -kLargest));
}

Ragged detail::slice_rows(const Ragged& x, const Slice& slice) {
  return gather_entries(x, sliced_row_ids(row_spans(x), slice), Coverage::distinct);
}

Ragged slice_segments(const Ragged& x, const std::optional<Operand>& start,
                      const std::optional<Operand>& stop) {
  const OuterAxes outer("slice_segments", x);
  const Ragged inner = outer.strip(x);
  const Ragged rows =
      ids_in_slices(row_spans(inner), checked_bound(outer, inner, start.value_or(0)),
                    checked_bound(outer, inner, stop.value_or(kLargest)), 1);
  return outer.restore(gather(inner, rows, 2, Coverage::distinct));
}

}  // namespace serrate
