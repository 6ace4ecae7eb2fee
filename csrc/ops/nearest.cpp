// nearest. An engine gives the values with the indices, so the two always agree.
#include "ops/nearest.hpp"

#include <algorithm>
#include <limits>
#include <vector>

#include "core/message.hpp"
#include "graph/launch/attention.hpp"
#include "graph/memory.hpp"
#include "graph/results.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/selection.hpp"
#include "ops/nesting.hpp"
#include "program/nearest.hpp"
#include "serrate/math.hpp"
#include "serrate/nearest.hpp"
#include "serrate/reductions.hpp"

namespace serrate {

using namespace detail;

namespace {

struct NearestAttrs {
  std::int64_t k;
  bool is_dot;
  SERRATE_ATTRS(k, is_dot)
};

void check_point_shapes(const Value& a, const Value& b) {
  const auto refuse = [&](const auto&... reason) {
    fail<ValueError>("nearest of a ", format_shape(a.shape), " and b ", format_shape(b.shape), ": ",
                     reason...);
  };
  if (a.rank() != 3 || b.rank() != 3) {
    refuse(
        "each must be (B, rows, width). For one set of points, pass x[None], and for rows that are "
        "numbers, x[..., None].");
  }
  if (differ(a.shape[0], b.shape[0])) refuse("they need the same number of segments.");
  if (differ(a.shape[2], b.shape[2])) refuse("they need the same last size.");
}

NearestOperand nearest_operand(const Value& x) {
  const std::int64_t segment_stride = x.is_ragged() ? 0 : x.strides[0] - x.shape[1] * x.strides[1];
  return {segmentation_of(x), x.memory(), segment_stride, {x.strides[1], x.strides[2]}};
}

// A GPU's lanes read one column of neighbouring keys, so wide keys are copied to make those
// adjacent.
Value keys_for_lanes(Value b) {
  constexpr std::int64_t kNarrow = 4;
  if (b.device.framework == Framework::cpu || b.shape[2] <= kNarrow || b.strides[1] == 1 ||
      element_count(b) == 0) {
    return b;
  }
  const bool has_own_rows = !b.is_ragged() && b.strides[0] != 0;  // Or segments share them.
  const std::int64_t rows = b.is_ragged() ? b.segments->total : b.shape[1];
  Value columns = spec({has_own_rows ? b.shape[0] : 1, b.shape[2], rows}, b.dtype, b.device);
  columns.buffer = b.buffer;
  columns.offset = b.offset;
  columns.strides = {b.strides[0], b.strides[2], b.strides[1]};
  columns = copied(columns);
  b.buffer = columns.buffer;
  b.offset = columns.offset;
  b.strides = {has_own_rows ? b.shape[2] * rows : 0, 1, rows};
  return b;
}

// Into how many parts to cut the keys, where the queries alone are too few to fill the device.
std::int64_t key_parts(const NearestLaunch& launch, Device device) {
  constexpr std::int64_t kFewestKeys = 4096;
  constexpr std::int64_t kKeysPerNeighbour = 64;
  const std::int64_t wanted = device.framework == Framework::cpu ? 1 << 10 : 1 << 15;
  const std::int64_t longest = launch.keys.max_length();
  return std::max<std::int64_t>(1, std::min({wanted / launch.queries.total(), longest / kFewestKeys,
                                             longest / kKeysPerNeighbour / launch.k}));
}

// Searches each part, and then takes the best of their results. In those a missing neighbour is
// NaN, which loses to any earlier result.
void search_in_parts(NearestLaunch launch, std::vector<Value>& results) {
  const Device device = results[0].device;
  const Dims shape = {launch.queries.total(), launch.parts * launch.k};
  Value found_values = spec(shape, launch.dtype, device);
  Value found_positions = spec(shape, DType::int64, device);
  allocate(found_values);
  allocate(found_positions);
  launch.values = found_values.memory();
  launch.positions = found_positions.memory();
  const double missing = std::exchange(launch.missing, std::numeric_limits<double>::quiet_NaN());
  engine_of(device).run(launch);

  const Array values(share(std::move(found_values)));
  const Array order =
      top_k(launch.is_dot ? negative(values) : values, launch.k, {.largest = false}).indices;
  const Array positions =
      take_unchecked(Array(share(std::move(found_positions))), order, 1, Coverage::distinct);
  const std::array merged = {
      where(positions < 0, missing, take_unchecked(values, order, 1, Coverage::distinct)),
      positions};
  for (int i = 0; i < 2; ++i) {
    const Value rows = contiguous(*value_of(merged[i]));
    results[i].buffer = rows.buffer;
    results[i].offset = rows.offset;
  }
}

void find_nearest(const Value& a, const Value& b, NearestAttrs attrs, std::vector<Value>& results) {
  constexpr double kFar = std::numeric_limits<double>::infinity();
  const std::int64_t longest = segmentation_of(b).max_length();
  if (longest > kMaxNearestKeys) {
    fail<ValueError>("nearest: a segment of b may have at most ", kMaxNearestKeys, " rows, got ",
                     longest, ".");
  }
  if (element_count(results[0]) == 0) {
    for (Value& result : results) allocate(result);
    return;
  }
  const Value keys = keys_for_lanes(b);
  NearestLaunch launch = {.dtype = a.dtype,
                          .is_dot = attrs.is_dot,
                          .queries = nearest_operand(a),
                          .keys = nearest_operand(keys),
                          .width = a.shape[2],
                          .k = attrs.k,
                          .missing = attrs.is_dot ? -kFar : kFar};
  launch.parts = key_parts(launch, a.device);
  launch.part_length = longest / launch.parts + 1;
  if (launch.parts > 1) return search_in_parts(launch, results);
  for (Value& result : results) allocate(result);
  launch.values = results[0].memory();
  launch.positions = results[1].memory();
  engine_of(a.device).run(launch);
}

// (a, b), NearestAttrs: the values and the indices. Both inputs are float32, or both float64.
constexpr Primitive kNearest{
    .name = "nearest",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          const Value& a = call.input(0);
          common_device(call.op.name, call.inputs);
          check_point_shapes(a, call.input(1));
          const Dims shape = {a.shape[0], a.shape[1], call.attrs.as<NearestAttrs>().k};
          return tuple_value({spec(shape, a.dtype, a.device, a.segments),
                              spec(shape, DType::int64, a.device, a.segments)});
        },
    .run =
        [](const Call& call, Value& tuple) {
          std::vector<Value> results = *tuple.results;
          find_nearest(call.input(0), call.input(1), call.attrs.as<NearestAttrs>(), results);
          tuple = tuple_value(std::move(results));
        },
    .is_worth_saving = true,
};

// (b, indices).
constexpr Primitive kNeighbourIds = inlined([](const Call& call) {
  const Array indices(call.inputs[1]);
  return where(indices < 0, -1,
               padded_to_rank(starts_along(Array(call.inputs[0]), 1, 2), 3) + indices);
});

// Large integers would be rounded in float32, and so would no longer be near the same floats.
DType search_dtype(const Array& a, const Array& b, DType result) {
  const auto is_large = [](const Array& x) {
    return is_integer(x.dtype()) && size_of(x.dtype()) >= 4;
  };
  const bool widens = (is_large(a) || is_large(b)) && engine_of(a.device()).has_float64;
  return widens ? DType::float64 : compute_type(result);
}

// (b): for each segment, the point of its bounding box that is nearest to 0.
constexpr Primitive kOrigin = inlined([](const Call& call) {
  const Array b(call.inputs[0]);
  const ReduceOptions rows = {.axis = 1, .keepdims = true, .empty = 0};
  return minimum(maximum(min(b, rows), 0), max(b, rows));
});

// (x, origin): their difference in float64. Unsigned arithmetic keeps it from overflowing.
constexpr Primitive kFromOrigin = inlined([](const Call& call) {
  const Array x(call.inputs[0]);
  const Array origin(call.inputs[1]);
  const Array gap =
      converted(maximum(x, origin), DType::uint64) - converted(minimum(x, origin), DType::uint64);
  const Array size = converted(gap, DType::float64);
  return where(x < origin, -size, size);
});

// Even float64 rounds 64-bit integers, so they are first moved towards 0, which keeps distances.
std::array<Array, 2> near_origin(const Array& a, const Array& b) {
  common_device(kNearest.name, std::array{value_of(a), value_of(b)});
  check_point_shapes(*value_of(a), *value_of(b));
  const ValuePtr origin = value_of(call(kOrigin, {value_of(b)}));
  return {call(kFromOrigin, {value_of(a), origin}), call(kFromOrigin, {value_of(b), origin})};
}

}  // namespace

Array detail::neighbour_ids(const Array& b, const Array& indices) {
  return call(kNeighbourIds, {value_of(b), value_of(indices)});
}

TopK<Array> nearest(const Array& a, const Array& b, std::int64_t k, const NearestOptions& options) {
  if (k < 1) fail<ValueError>("nearest: k must be 1 or more, got ", k, ".");
  const DType common = result_type(a.dtype(), b.dtype());
  const DType dtype = is_float(common) ? common : DType::float64;
  const OuterAxes outer("nearest", std::array{a, b});
  std::array points = {outer.strip(a), outer.strip(b)};
  if (is_integer(common) && size_of(common) == 8 && options.metric == Metric::sqeuclidean) {
    points = near_origin(converted(points[0], common), converted(points[1], common));
  }
  const DType wide = search_dtype(a, b, dtype);
  const Inputs results = apply_for_results(
      kNearest, {value_of(converted(points[0], wide)), value_of(converted(points[1], wide))},
      NearestAttrs{k, options.metric == Metric::dot});
  return {outer.restore(converted(Array(results[0]), dtype)), outer.restore(Array(results[1]))};
}

}  // namespace serrate
