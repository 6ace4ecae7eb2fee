// concat and stack. Dense axes are joined by strided copies, and the ragged axis by one scatter.
#include "core/message.hpp"
#include "graph/memory.hpp"
#include "graph/segments.hpp"
#include "ops/adjoints.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/selection.hpp"
#include "ops/nesting.hpp"
#include "serrate/indexing.hpp"
#include "serrate/math.hpp"

namespace serrate {

using namespace detail;

namespace {

using Arrays = std::vector<Array>;

// Throws unless the shapes agree on the axes that are not `free`.
void check_agree(const Value& a, const Value& b, AxisSet free, int axis) {
  for (int other = 0; other < a.rank(); ++other) {
    if (!has(free, other) && differ(a.shape[other], b.shape[other])) {
      fail<ValueError>("concat: along axis ", axis, ", shapes ", format_shape(a.shape), " and ",
                       format_shape(b.shape), " must agree on axis ", other, ".");
    }
  }
}

std::int64_t size_sum(std::span<const ValuePtr> parts, int axis) {
  std::int64_t sum = 0;
  for (const ValuePtr& part : parts) {
    if (part->shape[axis] == kUnknown) return kUnknown;
    if (__builtin_add_overflow(sum, part->shape[axis], &sum)) {
      fail<ValueError>("concat: the sizes on axis ", axis, " add up to more than 2**63.");
    }
  }
  return sum;
}

Value narrowed(const Value& whole, int axis, std::int64_t start, std::int64_t size) {
  Value view = view_of(whole);
  view.offset += std::max<std::int64_t>(start, 0) * view.strides[axis];
  view.shape[axis] = size;
  return view;
}

// (parts...), AxisAttrs. The axis is dense. The parts have one dtype, and are all ragged or all
// dense.
constexpr Primitive kConcat{
    .name = "concat",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          const Value& first = call.input(0);
          const int axis = call.attrs.as<AxisAttrs>().axis;
          for (const ValuePtr& part : call.inputs) {
            check_agree(first, *part, only(axis), axis);
            check_same_lengths("concat", first.segments, part->segments);
          }
          Dims shape = first.shape;
          shape[axis] = size_sum(call.inputs, axis);
          return spec(std::move(shape), first.dtype, first.device, first.segments);
        },
    .run =
        [](const Call& call, Value& result) {
          allocate(result);
          const int axis = call.attrs.as<AxisAttrs>().axis;
          std::int64_t start = 0;
          for (const ValuePtr& part : call.inputs) {
            copy_into(narrowed(result, axis, start, part->shape[axis]), *part);
            start += part->shape[axis];
          }
        },
};

// (a blank of each part...), AxisAttrs: a spec of their concat.
constexpr Primitive kBlankConcat{.name = "blank", .role = Role::view, .infer = kConcat.infer};

struct ConcatPartAttrs {
  int axis;
  int part;
  SERRATE_ATTRS(axis, part)
};

// (whole, a blank of each part...), ConcatPartAttrs: a view of one part.
constexpr Primitive kConcatPart{
    .name = "concat_part",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const auto [axis, part] = call.attrs.as<ConcatPartAttrs>();
          const auto parts = std::span(call.inputs).subspan(1);
          return narrowed(call.input(0), axis, size_sum(parts.first(part), axis),
                          parts[part]->shape[axis]);
        },
};

// (part, batch), AxisAttrs: the shape that a part is broadcast to before it is joined to a batch. A
// dense part may be shared by all segments. On a trailing axis, a part that lacks a ragged axis is
// shared all along it.
constexpr Primitive kRepeatedPart{
    .name = "blank",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const Value& part = call.input(0);
          const Value& batch = call.input(1);
          const int axis = call.attrs.as<AxisAttrs>().axis;
          const bool serves_all = !part.is_ragged() && part.shape[0] == 1;
          const int end = batch.first_trailing_axis();
          check_agree(batch, part, only(axis) | axes_between(serves_all ? 0 : 1, end), axis);
          for (int lacked = part.ragged_axes() + 1; axis >= end && lacked < end; ++lacked) {
            if (!differ(part.shape[lacked], 1)) continue;
            fail<ValueError>(
                "concat: on a trailing axis of ragged shape ", format_shape(batch.shape),
                ", a part with fewer ragged axes needs one row for each segment, got shape ",
                format_shape(part.shape), ".");
          }
          Dims shape = batch.shape;
          shape[axis] = part.shape[axis];
          return spec(std::move(shape), DType::int64, batch.device,
                      axis >= end ? batch.segments : part.segments);
        },
};

// (first, another). It throws unless their shapes are equal.
constexpr Primitive kStacks{
    .name = "guard",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const Value& a = call.input(0);
          const Value& b = call.input(1);
          if (a.ragged_axes() != b.ragged_axes() ||
              !std::ranges::equal(a.shape, b.shape, std::not_fn(differ))) {
            fail<ValueError>("stack: all arrays need one shape, got ", format_shape(a.shape),
                             " and ", format_shape(b.shape), ".");
          }
          check_same_lengths("stack", a.segments, b.segments);
          return verdict(true);
        },
};

// (x).
constexpr Primitive kUntyped{
    .name = "alias",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          Value view = view_of(call.input(0));
          view.untyped = true;
          return view;
        },
};

bool is_untyped(const Array& x) { return value_of(x)->untyped; }

// What was joined from parts is untyped if they all are.
Array typed_as_parts(const Array& whole, const Arrays& parts) {
  return std::ranges::all_of(parts, is_untyped) ? untyped(whole) : whole;
}

Array joined(const Arrays& parts, int axis) {
  Inputs inputs;
  for (const Array& part : parts) inputs.push_back(value_of(part));
  return call(kConcat, inputs, AxisAttrs{axis});
}

void check_same_depth(const Arrays& parts, int axis) {
  for (const Array& part : parts) {
    if (part.ragged_axes() == parts[0].ragged_axes()) continue;
    fail<ValueError>(
        "concat: along axis ", axis, ", the parts need the same ragged axes, got shapes ",
        format_shape(value_of(parts[0])->shape), " and ", format_shape(value_of(part)->shape), ".");
  }
}

Array join_batches(const Arrays& parts) {
  Arrays values;
  Arrays lengths;
  for (const Array& part : parts) {
    if (!part.is_ragged()) {
      fail<TypeError>("concat: axis 0 joins batches, so all must be ragged, got a Tensor of shape ",
                      format_shape(value_of(part)->shape), ".");
    }
    values.push_back(Ragged(part).values<Array>());
    lengths.push_back(Ragged(part).segments().lengths());
  }
  check_same_depth(parts, 0);
  const Array rows = values[0].is_ragged() ? join_batches(values) : joined(values, 0);
  return Ragged(rows, Segments::from_lengths(joined(lengths, 0)));
}

// (part, first rows): the destination in the result of each of the part's rows.
constexpr Primitive kPartRows = inlined([](const Call& call) {
  const Array rows = blank_axes(Array(call.inputs[0]), 0, 2);
  return positions_along(rows, kRaggedAxis) + Array(call.inputs[1]);
});

Array join_segments(const Arrays& parts) {
  Arrays ends;  // Of each part in its segment, as (B, 1).
  for (const Array& part : parts) {
    const Array lengths = count_along(blank_axes(part, 0, 2), kRaggedAxis);
    ends.push_back(ends.empty() ? lengths : ends.back() + lengths);
  }
  const Array like =
      blank_batch(Segments::from_lengths(remove_axes(ends.back(), only(1))), parts[0], 2);
  const Array starts = starts_along(like, 1, 2);
  std::vector<ScatterPart> scattered;
  scattered.reserve(parts.size());
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const Array firsts = i == 0 ? starts : starts + ends[i - 1];
    scattered.push_back({parts[i], call(kPartRows, {value_of(parts[i]), value_of(firsts)})});
  }
  return scatter_parts(scattered, like, 2);
}

// Along axis 1 of nested batches: it joins the numbers of their inner segments, and gathers those.
Array join_nested(const Arrays& parts) {
  Arrays values;
  Arrays blanks;
  for (const Array& part : parts) {
    values.push_back(Ragged(part).values<Array>());
    blanks.push_back(blank_axes(values.back(), 0, 1));
  }
  const Ragged all = join_batches(values);
  Arrays ids = parts_of_concat(flat_index(blank_axes(all, 0, 1)), blanks, 0);
  for (std::size_t i = 0; i < parts.size(); ++i) ids[i] = Ragged(parts[i]).with_values(ids[i]);
  const Ragged order = join_segments(ids);
  return order.with_values(gather_segments(all, order.values(), Coverage::complete));
}

// Along a ragged or a trailing axis of the deepest part.
Array join_within(Arrays parts, int axis) {
  const Array deepest = deepest_of(parts);
  const bool is_ragged = is_ragged_axis(deepest, axis);
  const bool is_outer = axis < deepest.ragged_axes();
  if (is_outer) check_same_depth(parts, axis);
  const OuterAxes outer("concat", deepest, is_ragged ? axis - 1 : 0);
  const Array batch = whole_blank(outer.strip(deepest));
  for (Array& part : parts) {
    part = outer.strip(part);
    const Array like = call(kRepeatedPart, {value_of(whole_blank(part)), value_of(batch)},
                            AxisAttrs{axis - outer.count()});
    if (part.ragged_axes() < batch.ragged_axes()) part = broadcast_like(part, like);
  }
  if (!is_ragged) return joined(parts, axis);
  return outer.restore(is_outer ? join_nested(parts) : join_segments(parts));
}

// Checks that the parts have one device and one rank, and converts them to their promoted dtype.
Arrays promoted_parts(std::string_view op, Arrays parts) {
  if (parts.empty()) fail<ValueError>(op, ": needs at least one array.");
  const auto typed = std::ranges::find_if_not(parts, is_untyped);
  DType dtype = (typed != parts.end() ? *typed : parts[0]).dtype();
  for (const Array& part : parts) {
    common_device(op, std::array{value_of(parts[0]), value_of(part)});
    if (part.ndim() != parts[0].ndim()) {
      fail<ValueError>(op, ": all arrays need one rank, got shapes ",
                       format_shape(value_of(parts[0])->shape), " and ",
                       format_shape(value_of(part)->shape), ".");
    }
    if (!is_untyped(part)) dtype = result_type(dtype, part.dtype());
  }
  for (Array& part : parts) part = converted(part, dtype);
  return parts;
}

// Splits by recursive halving. Computing each part's offset from all the others would take
// quadratic time.
void split_like(const Array& whole, std::span<const ValuePtr> blanks, int axis, Arrays& parts) {
  if (blanks.size() == 1) return parts.push_back(whole);
  const std::array halves = {blanks.first(blanks.size() / 2), blanks.subspan(blanks.size() / 2)};
  Inputs inputs = {value_of(whole)};
  for (const auto half : halves) {
    inputs.push_back(apply(kBlankConcat, {half.begin(), half.end()}, AxisAttrs{axis}));
  }
  for (const int half : {0, 1}) {
    split_like(call(kConcatPart, inputs, ConcatPartAttrs{axis, half}), halves[half], axis, parts);
  }
}

}  // namespace

Array detail::untyped(const Array& x) { return call(kUntyped, {value_of(x)}); }

Array detail::typed_as(const Array& result, const Array& source) {
  return is_untyped(source) && !is_untyped(result) ? untyped(result) : result;
}

Arrays detail::parts_of_concat(const Array& whole, const Arrays& like, int axis) {
  Inputs blanks;
  for (const Array& part : like) blanks.push_back(value_of(whole_blank(part)));
  Arrays parts;
  split_like(whole, blanks, axis, parts);
  return parts;
}

Array concat(const Arrays& arrays, std::optional<std::int64_t> axis) {
  Arrays parts = arrays;
  if (!axis) {
    for (Array& part : parts) part = as_vector(part);
  }
  parts = promoted_parts("concat", std::move(parts));
  const int chosen = checked_axis("concat", axis.value_or(0), parts[0].ndim());
  if (std::ranges::none_of(parts, &Array::is_ragged)) {
    return typed_as_parts(joined(parts, chosen), arrays);
  }
  return typed_as_parts(chosen == 0 ? join_batches(parts) : join_within(parts, chosen), arrays);
}

Array stack(const Arrays& arrays, std::int64_t axis) {
  Arrays parts = promoted_parts("stack", arrays);
  check_rank("stack", parts[0].ndim() + 1);
  const int chosen = checked_axis("stack", axis, parts[0].ndim() + 1);
  for (const Array& part : parts) {
    apply(kStacks, {value_of(parts[0]), value_of(part)});
    if (chosen < first_trailing_axis(part)) {
      fail<ValueError>("stack: batches take a new axis only among their trailing ones, got axis ",
                       chosen, ". To join them, use concat.");
    }
  }
  for (Array& part : parts) part = expand_dims(part, {chosen});
  return typed_as_parts(joined(parts, chosen), arrays);
}

}  // namespace serrate
