// Builds a Ragged from values and segments, and takes views of its parts.
#include <algorithm>
#include <utility>
#include <vector>

#include "core/message.hpp"
#include "graph/segments.hpp"
#include "graph/trace.hpp"
#include "ops/index_math.hpp"
#include "program/engine.hpp"
#include "serrate/math.hpp"
#include "serrate/packing.hpp"
#include "serrate/views.hpp"

namespace serrate {

using namespace detail;

namespace {

// Below this many segments, a GPU's offsets are copied to the host once for all later indexing.
constexpr std::int64_t kFewSegments = 1 << 16;

std::int64_t offset_at(const SegmentTablePtr& table, std::int64_t index) {
  if (table->device == serrate::cpu() || table->count < kFewSegments) {
    return HostOffsets(table)[index];
  }
  return serrate::index(Array(share(offsets_of(*table))), {index}).item<std::int64_t>();
}

// Makes a real value a view of its entries from `start` up to `stop` on axis 0, at any depth.
void narrow_to_entries(Value& x, std::int64_t start, std::int64_t stop) {
  x.shape[0] = stop - start;
  std::vector<SegmentTablePtr> tables;
  for (const SegmentTablePtr& table : x.segments.all()) {
    const Array offsets(share(offsets_of(*table)));
    const Array lengths =
        index(offsets, {Slice{start + 1, stop + 1}}) - index(offsets, {Slice{start, stop}});
    tables.push_back(value_of(Segments::from_lengths(lengths))->segments.innermost());
    start = offset_at(table, start);
    stop = start + tables.back()->total;
  }
  x.offset += start * x.strides[x.ragged_axes()];
  x.segments = SegmentTables(std::move(tables));
}

// A view of `count` entries on axis 0, before it is known which.
Value some_entries(Value x, std::int64_t count) {
  x.shape[0] = count;
  x.segments = x.segments.transformed([&count](const SegmentTablePtr& table) {
    return unknown_segment_table(table->device, std::exchange(count, kUnknown));
  });
  return x;
}

Value values_of_batch(const Value& batch) { return without_outer_axes(view_of(batch), 1); }

// (values, segments).
constexpr Primitive kMakeRagged{
    .name = "Ragged",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          Value batch = view_of(call.input(0));
          const SegmentTablePtr& table = call.input(1).segments.innermost();
          check_rows(call.op.name, batch, *table);
          check_rank(call.op.name, batch.rank() + 1);
          if (batch.ragged_axes() == kMaxRaggedAxes) {
            fail<ValueError>("Ragged: a batch can have at most ", kMaxRaggedAxes,
                             " ragged axes, and these values already do: their shape is ",
                             format_shape(batch.shape), ".");
          }
          batch.form = Form::ragged;
          batch.segments = batch.segments.inside(
              table->total == kUnknown
                  ? unknown_segment_table(batch.device, table->count, batch.shape[0])
                  : segment_table_on(table, batch.device));
          batch.shape[0] = kRagged;
          batch.shape.insert(0, table->count);
          batch.strides.insert(0, 0);
          return batch;
        },
    .keeps_rows = true,
    .cuts_rows = true,
};

constexpr Primitive kValues{
    .name = "values",
    .role = Role::view,
    .infer = [](const Call& call) { return values_of_batch(call.input(0)); },
    .keeps_rows = true,
};

constexpr Primitive kSegmentsOf{
    .name = "segments",
    .role = Role::view,
    .infer = [](const Call& call) { return segments_value(call.input(0).segments.of_axis(1)); },
    .shape_only = 0,
};

constexpr Primitive kBlankRows{
    .name = "blank",
    .role = Role::view,
    .infer = [](const Call& call) { return spec_like(call.input(0), DType::int64); },
};

struct SelectSegmentAttrs {
  std::int64_t segment;  // Negative counts from the end.
  SERRATE_ATTRS(segment)
};

// (batch), SelectSegmentAttrs.
constexpr Primitive kSelectSegment{
    .name = "index_segment",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const std::int64_t count = call.input(0).shape[0];
          if (count != kUnknown)
            checked_index(call.attrs.as<SelectSegmentAttrs>().segment, count, "a batch of size");
          return some_entries(values_of_batch(call.input(0)), kUnknown);
        },
    .run =
        [](const Call& call, Value& rows) {
          const SegmentTablePtr& table = call.input(0).segments.of_axis(1);
          std::int64_t index = call.attrs.as<SelectSegmentAttrs>().segment;
          if (index < 0) index += table->count;
          rows.segments = call.input(0).segments.of_axes(2, call.input(0).first_trailing_axis());
          narrow_to_entries(rows, offset_at(table, index), offset_at(table, index + 1));
        },
    .data_dependent = true,
};

struct SliceBatchAttrs {
  std::int64_t start;
  std::int64_t stop;
  SERRATE_ATTRS(start, stop)
};

// (batch), SliceBatchAttrs.
constexpr Primitive kSliceBatch{
    .name = "slice_batch",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          std::int64_t count = call.input(0).shape[0];
          if (count != kUnknown) {
            const auto [start, stop] = call.attrs.as<SliceBatchAttrs>();
            count = std::max<std::int64_t>(
                0, slice_bound(stop, count, false) - slice_bound(start, count, false));
          }
          return some_entries(view_of(call.input(0)), count);
        },
    .run =
        [](const Call& call, Value& batch) {
          const std::int64_t start =
              slice_bound(call.attrs.as<SliceBatchAttrs>().start, call.input(0).shape[0], false);
          batch.segments = call.input(0).segments;
          narrow_to_entries(batch, start, start + batch.shape[0]);
        },
    .data_dependent = true,
};

// (segments).
constexpr Primitive kSegmentIds{
    .name = "segment_ids",
    .role = Role::composite,
    .infer = [](const Call& call) { return spec_like(call.input(0), DType::int64); },
    .expand =
        [](const Call& call) {
          const ValuePtr rows = value_of(blank_rows(Segments(call.inputs[0])));
          return detail::call(kBroadcastLike,
                              {apply(kSegmentIndex, {rows}, AlongAttrs{kRaggedAxis}), rows});
        },
};

}  // namespace

void detail::check_rows(std::string_view op, const Value& values, const SegmentTable& segments) {
  if (values.rank() == 0) fail<ValueError>(op, ": the values need an axis of rows, got shape ().");
  if (differ(values.shape[0], segments.total)) {
    fail<ValueError>(op, ": the lengths", values.is_ragged() ? " of axis 1" : "", " add up to ",
                     segments.total, ", but the values have ", values.shape[0],
                     values.is_ragged() ? " segments." : " rows.");
  }
}

Array detail::blank_rows(const Segments& segments) {
  return call(kBlankRows, {value_of(segments)});
}

Ragged detail::slice_batch(const Ragged& x, std::int64_t start, std::int64_t stop) {
  return call(kSliceBatch, {value_of(x)}, SliceBatchAttrs{start, stop});
}

Array detail::segment_at(const Ragged& x, std::int64_t index) {
  return call(kSelectSegment, {value_of(x)}, SelectSegmentAttrs{index});
}

Ragged::Ragged(const Array& values, const Segments& segments)
    : Array(call(kMakeRagged, {value_of(values), value_of(segments)})) {}

Array Ragged::any_values() const { return call(kValues, {value_of(*this)}); }
Tensor Ragged::flat_values() const { return rows_of(any_values()); }
Segments Ragged::segments() const { return Segments(apply(kSegmentsOf, {value_of(*this)})); }
Ragged Ragged::with_values(const Array& values) const { return {values, segments()}; }

Ragged Ragged::with_flat_values(const Array& values) const {
  return with_values(ragged_axes() == 1 ? values : Ragged(any_values()).with_flat_values(values));
}

Tensor Ragged::operator[](std::int64_t index) const { return segment_at(*this, index); }

std::vector<Ragged> Ragged::split(std::int64_t count) const {
  check_part_count("split", count, 1);
  check_real("split", *value_of(*this));
  const HostOffsets offsets([this] {
    const Untraced untraced;
    return merged(value_of(*this)->segments, 1);
  }());
  const std::int64_t segment_count = std::ssize(offsets) - 1;
  std::vector<Ragged> parts;
  parts.reserve(count);
  std::int64_t start = 0;
  for (std::int64_t part = 1; part <= count; ++part) {
    // Cut at the boundary nearest to an even share of the rows.
    const long double wanted = static_cast<long double>(offsets.back()) * part / count;
    auto cut = std::lower_bound(offsets.begin() + start, offsets.end() - 1, wanted);
    if (cut != offsets.begin() + start && wanted - *(cut - 1) < *cut - wanted) --cut;
    const std::int64_t stop = part == count ? segment_count : cut - offsets.begin();
    parts.push_back(slice_batch(*this, start, stop));
    start = stop;
  }
  return parts;
}

Ragged positions(const Ragged& x) {
  return positions_along(blank_axes(x, 0, x.ragged_axes() + 1), only(x.ragged_axes()));
}

Ragged segment_ids(const Ragged& x) {
  if (x.ragged_axes() > 1) {
    fail<ValueError>("segment_ids: takes one ragged axis, got shape ",
                     format_shape(value_of(x)->shape),
                     ". Pass x.values for the inner segments, or merge_axes(x, 1) for the outer.");
  }
  return call(kSegmentIds, {value_of(x.segments())});
}

}  // namespace serrate
