// combinations and cartesian. Each counts the tuples of every segment, turns a tuple's position
// into the ids of its members by integer math, and gathers. Under `fuse` no id is stored.
#include "serrate/tuples.hpp"

#include <numeric>
#include <optional>

#include "core/message.hpp"
#include "graph/memory.hpp"
#include "graph/segments.hpp"
#include "graph/trace.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/gather.hpp"
#include "ops/nesting.hpp"
#include "ops/tuple_counts.hpp"
#include "serrate/creation.hpp"
#include "serrate/math.hpp"

namespace serrate {

using namespace detail;

namespace {

constexpr std::int64_t kMaxTupleMembers = 1 << 20;

struct TuplesAttrs {
  std::int64_t n;
  std::int64_t row_bytes;
  SERRATE_ATTRS(n, row_bytes)
};

struct TupleMemberAttrs {
  std::int64_t n;
  std::int64_t member;
  SERRATE_ATTRS(n, member)
};

// The room that one member of a tuple needs. A trace may never store it, and its fields must agree
// if they are to share their tuples, so there it is that of an entry of the table below.
std::int64_t member_bytes(const Ragged& x) {
  constexpr std::int64_t kEntryBytes = sizeof(std::int32_t);
  if (is_tracing()) return kEntryBytes;
  const Dims& shape = value_of(x)->shape;
  const std::int64_t width = product(Dims(shape.begin() + 2, shape.end()));
  return std::max<std::int64_t>(kEntryBytes, width * size_of(x.dtype()));
}

// A batch's lengths, which are copied to the host only if one is read.
class LazyLengths {
 public:
  explicit LazyLengths(const Value& segments) : table_(segments.segments.innermost()) {}

  std::int64_t operator[](std::int64_t i) {
    if (!offsets_) offsets_.emplace(table_);
    return (*offsets_)[i + 1] - (*offsets_)[i];
  }

 private:
  SegmentTablePtr table_;
  std::optional<HostOffsets> offsets_;
};

Value infer_tuple_segments(const Call& call) {
  return segments_value(unknown_segment_table(call.input(0).device, call.input(0).shape[0]));
}

// The ids of one member, for the tuples' segments in input 0.
Value infer_member_ids(const Call& call) {
  const Value& tuples = call.input(0);
  return spec({tuples.shape[0], kRagged}, DType::int64, tuples.device, tuples.segments);
}

void count_combinations(const Call& call, Value& result) {
  const Segments segments(call.inputs[0]);
  const TuplesAttrs attrs = call.attrs.as<TuplesAttrs>();
  const std::int64_t longest = longest_length(*call.input(0).segments);
  LazyLengths lengths(call.input(0));
  const auto counts = [&]() -> Tensor {
    std::vector<std::int64_t> by_length(longest + 1);
    for (std::int64_t length = attrs.n; length <= longest; ++length) {
      by_length[length] = static_cast<std::int64_t>(binomial(length, attrs.n));
    }
    return gather(asarray(by_length).to(segments.device()), segments.lengths(), 1, Coverage::any);
  };
  result = *value_of(tuple_segments({
      .device = segments.device(),
      .segments = segments.size(),
      .members = attrs.n,
      .row_bytes = attrs.row_bytes,
      .bound = binomial(longest, attrs.n),
      .count_on_host = [&](std::int64_t i) { return binomial(lengths[i], attrs.n); },
      .counts = counts,
  }));
}

// (segments), TuplesAttrs.
constexpr Primitive kCombinationSegments{
    .name = "combinations",
    .role = Role::opaque,
    .infer = infer_tuple_segments,
    .run = count_combinations,
    .data_dependent = true,
};

// Counted from the last tuple and the last row, a segment's combinations do not depend on its
// length: those of a shorter one are the start of a longer one's. So one table, made for the
// longest segment, serves all. Its entry (rank, member) is how many rows before its last possible
// place that member lies.
//
// The first member's entries are runs of 0, 1, 2, ..., whose lengths are binomials. A position in
// such a run is the rank of the other members, as a combination of one fewer.
void fill_combination_table(const Call& call, Value& table) {
  allocate(table);
  if (element_count(table) == 0) return;
  const std::int64_t n = table.shape[1];
  const auto write = [whole = Array(share(Value(table)))](std::int64_t member,
                                                          const Array& entries) {
    copy_into(*value_of(selected(whole, 1, member)), *value_of(converted(entries, DType::int32)));
  };
  std::vector<std::int64_t> lengths(longest_length(*call.input(1).segments) - n + 1);
  for (std::int64_t run = 0; run < std::ssize(lengths); ++run) {
    lengths[run] = static_cast<std::int64_t>(binomial(run + n - 1, n - 1));
  }
  std::optional<Array> ranks;  // The first member's are the table's own.
  const auto at_ranks = [&ranks](const Ragged& x) -> Array {
    if (!ranks) return x.values();
    return gather(x, *ranks, 2, Coverage::any);
  };
  for (std::int64_t member = 0; member < n - 1; ++member) {
    const Ragged runs = blank_rows(Segments::from_lengths(lengths).to(table.device));
    write(member, at_ranks(segment_ids(runs)));
    ranks = at_ranks(positions(runs));
    if (member == n - 2) write(n - 1, *ranks);
    std::adjacent_difference(lengths.begin(), lengths.end(), lengths.begin());
  }
}

// (tuples, segments), TupleMemberAttrs.
constexpr Primitive kCombinationTable{
    .name = "combinations",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          const SegmentTable& tuples = *call.input(0).segments;
          return spec({tuples.max_length, call.attrs.as<TupleMemberAttrs>().n}, DType::int32,
                      tuples.device);
        },
    .run = fill_combination_table,
};

// (tuples, segments, table), TupleMemberAttrs.
constexpr Primitive kCombinationIds{
    .name = "index",
    .role = Role::composite,
    .infer = infer_member_ids,
    .expand = [](const Call& call) -> Array {
      const auto [n, member] = call.attrs.as<TupleMemberAttrs>();
      const AxisLayout tuples(blank_rows(Segments(call.inputs[0])), 1);
      const Array ends = index(Segments(call.inputs[1]).offsets(), {Slice{.start = 1}, NewAxis{}});
      const Array row = (tuples.length - 1 - tuples.position) * n;
      const Array entry = gather(Array(call.inputs[2]), row + member, 2, Coverage::any);
      return ends - (n - member) - entry;
    },
};

void count_pairs(const Call& call, Value& result) {
  const Segments a(call.inputs[0]);
  const Segments b(call.inputs[1]);
  LazyLengths a_lengths(call.input(0));
  LazyLengths b_lengths(call.input(1));
  const auto times = [](std::int64_t x, std::int64_t y) { return static_cast<TupleCount>(x) * y; };
  result = *value_of(tuple_segments({
      .device = a.device(),
      .segments = a.size(),
      .members = 2,
      .row_bytes = call.attrs.as<TuplesAttrs>().row_bytes,
      .bound =
          times(longest_length(*call.input(0).segments), longest_length(*call.input(1).segments)),
      .count_on_host = [&](std::int64_t i) { return times(a_lengths[i], b_lengths[i]); },
      .counts = [&]() -> Tensor { return a.lengths() * b.lengths(); },
  }));
}

// (segments, segments), TuplesAttrs.
constexpr Primitive kCartesianSegments{
    .name = "cartesian",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          const std::int64_t a = call.input(0).shape[0];
          const std::int64_t b = call.input(1).shape[0];
          if (differ(a, b)) {
            fail<ValueError>("cartesian: the batches need the same number of segments, got ", a,
                             " and ", b, ".");
          }
          return infer_tuple_segments(call);
        },
    .run = count_pairs,
    .data_dependent = true,
};

// (tuples, segments, segments), TupleMemberAttrs.
constexpr Primitive kCartesianIds{
    .name = "index",
    .role = Role::composite,
    .infer = infer_member_ids,
    .expand = [](const Call& call) -> Array {
      const Array position = positions_along(blank_rows(Segments(call.inputs[0])), kRaggedAxis);
      const AxisLayout a(blank_rows(Segments(call.inputs[1])), 1);
      const Segments b(call.inputs[2]);
      const Array b_starts = starts_along(blank_rows(b), 1, 2);
      const Array b_lengths = index(b.offsets(), {Slice{.start = 1}, NewAxis{}}) - b_starts;
      const Array in_a = floor_divide(position, b_lengths);
      if (call.attrs.as<TupleMemberAttrs>().member == 0) return a.start + in_a;
      return b_starts + (position - in_a * b_lengths);
    },
};

// (segments, segments).
constexpr Primitive kSharesSegments{
    .name = "guard",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const SegmentTablePtr& a = call.input(0).segments.innermost();
          const SegmentTablePtr& b = call.input(1).segments.innermost();
          return verdict(!a->offsets || !b->offsets || same_lengths(a, b));
        },
};

// The segments of `x`. If a trace has already made tuples of the same ones, it gives that node,
// under a guard. The fields of a record then share their counts, table and ids as common
// subexpressions.
Segments segments_for_tuples(const Ragged& x) {
  Segments own = x.segments();
  const std::shared_ptr<Graph> graph = is_tracing() ? graph_of(*value_of(own)) : nullptr;
  if (!graph) return own;
  for (const Node& node : graph->nodes) {
    if (node.op != &kCombinationSegments && node.op != &kCartesianSegments) continue;
    for (const int input : node.inputs) {
      ValuePtr earlier = graph->examples[input];
      if (earlier->segments != value_of(own)->segments) continue;
      guard_verdict(kSharesSegments, {earlier, value_of(own)}, {});
      return Segments(std::move(earlier));
    }
  }
  return own;
}

}  // namespace

std::vector<Ragged> combinations(const Ragged& batch, std::int64_t n) {
  if (n < 1 || n > kMaxTupleMembers) {
    fail<ValueError>("combinations: n must be from 1 to ", kMaxTupleMembers, ", got ", n, ".");
  }
  if (n == 1) return {copy(batch)};
  const OuterAxes outer("combinations", batch);
  const Ragged x = outer.strip(batch);
  const ValuePtr segments = value_of(segments_for_tuples(x));
  const ValuePtr tuples = apply(kCombinationSegments, {segments}, TuplesAttrs{n, member_bytes(x)});
  const ValuePtr table = apply(kCombinationTable, {tuples, segments}, TupleMemberAttrs{n, 0});
  std::vector<Ragged> members;
  for (std::int64_t member = 0; member < n; ++member) {
    const Array ids = call(kCombinationIds, {tuples, segments, table}, TupleMemberAttrs{n, member});
    members.emplace_back(outer.restore(gather(x, ids, 2, Coverage::any)));
    if (tuples->segments->total == 0) return std::vector<Ragged>(n, members[0]);
  }
  return members;
}

std::vector<Ragged> cartesian(const Ragged& a, const Ragged& b) {
  common_device("cartesian", std::array{value_of(a), value_of(b)});
  if (a.ragged_axes() != b.ragged_axes()) {
    fail<ValueError>("cartesian: the batches need the same number of ragged axes, got shapes ",
                     format_shape(value_of(a)->shape), " and ", format_shape(value_of(b)->shape),
                     ".");
  }
  const OuterAxes outer("cartesian", a);
  const Ragged left = outer.strip(a);
  const Ragged right = outer.strip(b);
  const ValuePtr first = value_of(segments_for_tuples(left));
  const ValuePtr second = value_of(segments_for_tuples(right));
  const ValuePtr tuples =
      apply(kCartesianSegments, {first, second},
            TuplesAttrs{2, std::midpoint(member_bytes(left), member_bytes(right))});
  const auto members_from = [&](const Ragged& x, std::int64_t member) -> Ragged {
    const Array ids = call(kCartesianIds, {tuples, first, second}, TupleMemberAttrs{2, member});
    return outer.restore(gather(x, ids, 2, Coverage::any));
  };
  return {members_from(left, 0), members_from(right, 1)};
}

}  // namespace serrate
