// Converts between flat rows and padded tensors, by lengths or by a mask, on the move kernel
// family.
#include "serrate/packing.hpp"

#include <array>

#include "core/caller.hpp"
#include "core/message.hpp"
#include "core/scalar.hpp"
#include "graph/memory.hpp"
#include "graph/segments.hpp"
#include "ops/internal.hpp"
#include "program/engine.hpp"
#include "serrate/creation.hpp"
#include "serrate/math.hpp"
#include "serrate/views.hpp"

namespace serrate {

using namespace detail;

namespace {

struct PackAttrs {
  std::optional<std::int64_t> max_length;  // Without one, the longest segment's length.
  Side side;
  SERRATE_ATTRS(max_length, side)
};

PackAttrs attrs_of(std::string_view op, const PackOptions& options) {
  constexpr std::int64_t kLongest = -1;
  const std::int64_t limit = options.max_length.value_or(kLongest);
  if (limit < kLongest) {
    fail<ValueError>(op, ": max_length must be at least 0, or -1 for the longest, got ", limit,
                     ".");
  }
  return {limit == kLongest ? std::nullopt : options.max_length, options.side};
}

ValuePtr fill_value(std::string_view op, Scalar fill, DType dtype) {
  check_holds(op, "the fill", dtype, fill);
  return scalar_value(op, fill, dtype);
}

Dims padded_shape(const Call& call, const SegmentTable& table) {
  const auto max_length = call.attrs.as<PackAttrs>().max_length;
  return {table.count, max_length ? *max_length : longest_length(table)};
}

// A spec whose shape is `leading`, followed by the axes of `x` from `first` on.
Value spec_with_rest(Dims leading, const Value& x, int first) {
  for (int axis = first; axis < x.rank(); ++axis) leading.push_back(x.shape[axis]);
  return spec(std::move(leading), x.dtype, x.device);
}

// Allocates `result`, and fills it from `source`. `table` describes the rows of whichever of the
// two is flat.
void move_rows(Direction direction, const Value& source, Value& result, const SegmentTable& table,
               std::int64_t padded_length, Side side, std::uint64_t fill = 0) {
  allocate(result);
  if (element_count(result) == 0) return;
  const Value from = contiguous(source);
  const bool packs = direction == Direction::pack;
  const Value& rows = packs ? from : result;
  engine_of(result.device)
      .run(MoveLaunch{direction, table, rows.memory(), (packs ? result : from).memory(),
                      padded_length, product(std::span(rows.shape).subspan(1)),
                      size_of(result.dtype), side == Side::left, fill});
}

// (data, segments, fill), PackAttrs.
constexpr Primitive kPack{
    .name = "pack_segments",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          const SegmentTable& table = *call.input(1).segments;
          check_rows(call.op.name, call.input(0), table);
          check_rank(call.op.name, call.input(0).rank() + 1);
          return spec_with_rest(padded_shape(call, table), call.input(0), 1);
        },
    .run =
        [](const Call& call, Value& result) {
          move_rows(Direction::pack, call.input(0), result, *call.input(1).segments,
                    result.shape[1], call.attrs.as<PackAttrs>().side, stored_bits(call.input(2)));
        },
    .cuts_rows = true,
};

// (segments), PackAttrs: a spec of the padded shape.
constexpr Primitive kBlankPadded{
    .name = "blank",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          return spec(padded_shape(call, *call.input(0).segments), DType::boolean,
                      call.input(0).device);
        },
};

// (like, lengths), SideAttrs.
constexpr Primitive kPresence{
    .name = "presence_mask",
    .role = Role::composite,
    .infer = infer_like_input,
    .expand =
        [](const Call& call) {
          const Array lengths = insert_axes(Array(call.inputs[1]), only(1));
          const Array position = detail::call(kPosition, {call.inputs[0]}, AlongAttrs{only(1)});
          if (call.attrs.as<SideAttrs>().side == Side::right) return position < lengths;
          return position >= detail::call(kCount, {call.inputs[0]}, AlongAttrs{only(1)}) - lengths;
        },
};

void check_padded(std::string_view op, const Value& padded, const SegmentTable& table) {
  if (padded.rank() < 2 || differ(padded.shape[0], table.count)) {
    fail<ValueError>(op, ": ", table.count, " lengths need a padded shape (", table.count,
                     ", L, ...), got ", format_shape(padded.shape), ".");
  }
}

struct CutAttrs {
  std::int64_t max_length;
  SERRATE_ATTRS(max_length)
};

// (packed, segments), CutAttrs: the segments with their lengths cut to max_length.
constexpr Primitive kCutSegments{
    .name = "cut_lengths",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          const Value& packed = call.input(0);
          check_padded("unpack_segments", packed, *call.input(1).segments);
          const std::int64_t max_length = call.attrs.as<CutAttrs>().max_length;
          if (differ(max_length, packed.shape[1])) {
            fail<ValueError>("unpack_segments: max_length must equal the padded length ",
                             packed.shape[1], ", got ", max_length, ".");
          }
          return segments_value(unknown_segment_table(packed.device, packed.shape[0]));
        },
    .run =
        [](const Call& call, Value& result) {
          Segments segments(call.inputs[1]);
          const std::int64_t max_length = call.attrs.as<CutAttrs>().max_length;
          if (segments.max_length() > max_length) {
            segments = Segments::from_lengths(minimum(segments.lengths(), max_length));
          }
          result = *value_of(segments);
        },
    .shape_only = 0,
    .data_dependent = true,
};

// Whether to check on the device that every segment fits the padded length, so that the host need
// not wait.
bool is_fit_left_to_device(const SegmentTable& table, std::int64_t padded_length) {
  return table.is_checked_on_device && current_caller() != nullptr && table.total > padded_length &&
         (table.total - 1) / table.count < padded_length;
}

// (packed, segments), PackAttrs.
constexpr Primitive kUnpack{
    .name = "unpack_segments",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          const Value& packed = call.input(0);
          const SegmentTable& table = *call.input(1).segments;
          check_padded(call.op.name, packed, table);
          if (packed.shape[1] != kUnknown && table.length_bound() > packed.shape[1] &&
              !is_fit_left_to_device(table, packed.shape[1]) &&
              longest_length(table) > packed.shape[1]) {
            fail<ValueError>("unpack_segments: the length ", longest_length(table),
                             " is above the padded length ", packed.shape[1],
                             ". To cut longer segments, pass max_length=", packed.shape[1], ".");
          }
          return spec_with_rest({table.total}, packed, 2);
        },
    .run =
        [](const Call& call, Value& result) {
          SegmentTablePtr table = call.input(1).segments.innermost();
          const std::int64_t length = call.input(0).shape[1];
          if (is_fit_left_to_device(*table, length)) {
            table = device_checked_segment_table(offsets_of(*table), true, table->total,
                                                 table.get(), length);
          }
          move_rows(Direction::unpack, call.input(0), result, *table, length,
                    call.attrs.as<PackAttrs>().side);
        },
};

// A mask's true elements need not be adjacent. Each element is treated as a segment of length 1 or
// 0, so that the same kernels serve.

Array checked_mask(std::string_view op, const Tensor& mask) {
  if (is_float(mask.dtype())) {
    fail<TypeError>(op, ": the mask must hold bools or integers, got ", mask.dtype(), ".");
  }
  if (mask.ndim() != 2) {
    fail<ValueError>(op, ": the mask must have shape (B, L), got ",
                     format_shape(value_of(mask)->shape), ".");
  }
  return converted(mask, DType::boolean);
}

SegmentTablePtr segment_per_element(const ValuePtr& mask) {
  const Array lengths = reshape(astype(Array(mask), DType::int64), {element_count(*mask)});
  return value_of(Segments::from_lengths(lengths))->segments.innermost();
}

// (padded, mask, the mask's segments).
constexpr Primitive kUnpackMasked{
    .name = "from_padded",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          const Value& padded = call.input(0);
          const Value& mask = call.input(1);
          common_device(call.op.name, call.inputs);
          if (padded.rank() < 2 || differ(padded.shape[0], mask.shape[0]) ||
              differ(padded.shape[1], mask.shape[1])) {
            fail<ValueError>("from_padded: the mask's shape ", format_shape(mask.shape),
                             " must be the start of shape ", format_shape(padded.shape), ".");
          }
          return spec_with_rest({call.input(2).segments->total}, padded, 2);
        },
    .run =
        [](const Call& call, Value& result) {
          move_rows(Direction::unpack, call.input(0), result, *segment_per_element(call.inputs[1]),
                    1, Side::right);
        },
};

// (batch, mask, the mask's segments, fill).
constexpr Primitive kPackMasked{
    .name = "to_padded",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          common_device(call.op.name, call.inputs);
          check_same_lengths("to_padded: the batch and the true positions of the mask",
                             call.input(0).segments, call.input(2).segments);
          return spec_with_rest(call.input(1).shape, call.input(0), 2);
        },
    .run =
        [](const Call& call, Value& result) {
          move_rows(Direction::pack, flat(call.input(0)), result,
                    *segment_per_element(call.inputs[1]), 1, Side::right,
                    stored_bits(call.input(3)));
        },
};

[[noreturn]] void refuse_nested(std::string_view option, const Ragged& x) {
  fail<ValueError>("to_padded: ", option, "= takes one ragged axis, got shape ",
                   format_shape(value_of(x)->shape), ". Pad one at a time, as in ",
                   "x.with_values(x.values.to_padded(...)).to_padded(...).");
}

Tensor packed_for(std::string_view op, const Tensor& data, const Segments& segments,
                  const PackOptions& options) {
  return call(kPack,
              {value_of(data), value_of(segments.to(data.device())),
               fill_value(op, options.fill, data.dtype())},
              attrs_of(op, options));
}

}  // namespace

Tensor pack_segments(const Tensor& data, const Segments& segments, const PackOptions& options) {
  return packed_for(kPack.name, data, segments, options);
}

Tensor presence_mask(const Segments& segments, const PackOptions& options) {
  const ValuePtr like = apply(kBlankPadded, {value_of(segments)}, attrs_of(kPack.name, options));
  return call(kPresence, {like, value_of(segments.lengths())}, SideAttrs{options.side});
}

Tensor unpack_segments(const Tensor& packed, const Segments& segments, const PackOptions& options) {
  const PackAttrs attrs = attrs_of(kUnpack.name, options);
  ValuePtr table = value_of(segments.to(packed.device()));
  if (attrs.max_length) {
    table = apply(kCutSegments, {value_of(packed), table}, CutAttrs{*attrs.max_length});
  }
  return call(kUnpack, {value_of(packed), table}, attrs);
}

Ragged from_padded(const Tensor& padded, const Segments& segments, Side side) {
  return {unpack_segments(padded, segments, {.side = side}), segments};
}

Ragged from_padded(const Tensor& padded, const Tensor& mask) {
  const Array present = checked_mask("from_padded", mask);
  const Segments segments = Segments::from_lengths(sum(present, {.axis = 1}));
  return {call(kUnpackMasked, {value_of(padded), value_of(present), value_of(segments)}), segments};
}

Tensor to_padded(const Ragged& x, const PackOptions& options) {
  if (x.ragged_axes() == 1) return packed_for("to_padded", x.values(), x.segments(), options);
  if (options.max_length.value_or(-1) != -1) refuse_nested("max_length", x);
  return packed_for("to_padded", to_padded(x.values<Ragged>(), options), x.segments(), options);
}

Tensor to_padded(const Ragged& x, const Tensor& mask, Scalar fill) {
  if (x.ragged_axes() > 1) refuse_nested("mask", x);
  const Array present = checked_mask("to_padded", mask);
  const Segments segments = Segments::from_lengths(sum(present, {.axis = 1}));
  return call(kPackMasked, {value_of(x), value_of(present), value_of(segments),
                            fill_value("to_padded", fill, x.dtype())});
}

}  // namespace serrate
