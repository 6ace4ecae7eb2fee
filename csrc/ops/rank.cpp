// rank: a sort, a scan over each run of ties, and a scatter back to where the elements came from.
// The CPU's sort does all three for one segment at a time, while that is in its cache.
#include "graph/memory.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/selection.hpp"
#include "ops/sort_now.hpp"
#include "serrate/math.hpp"
#include "serrate/scans.hpp"
#include "serrate/sorting.hpp"

namespace serrate {

using namespace detail;

namespace {

struct RankAttrs {
  int axis;
  bool descending;
  Ties ties;
  SERRATE_ATTRS(axis, descending, ties)
};

// Whether each sorted element is the first of those that tie with it.
Array starts_tie(const Array& sorted, int axis) {
  const Array before = shift(sorted, 1, {.axis = axis});
  Array differs = not_equal(sorted, before);
  if (is_float(sorted.dtype())) differs = differs & ~(isnan(sorted) & isnan(before));
  return differs | equal(positions_along(sorted, only(axis)), 0);
}

Array ranks_in_order(const Array& sorted, int axis, Ties ties) {
  Array ordinal = positions_along(sorted, only(axis)) + 1;
  if (ties == Ties::ordinal) return ordinal;
  const Array is_first = starts_tie(sorted, axis);
  if (ties == Ties::dense) return cumulative_sum(is_first, {.axis = axis});
  Array lowest = cumulative_max(where(is_first, ordinal, 0), {.axis = axis});
  if (ties == Ties::min) return lowest;
  const Array is_last = shift(is_first, -1, {.axis = axis, .fill = true});
  const Array highest =
      cumulative_min(where(is_last, ordinal, kLargest), {.axis = axis, .reverse = true});
  return converted(lowest + highest, DType::float64) * 0.5;
}

// Both primitives take (x), RankAttrs.

Value infer_ranks(const Call& call) {
  const bool has_halves = call.attrs.as<RankAttrs>().ties == Ties::average;
  return spec_like(call.input(0), has_halves ? DType::float64 : DType::int64);
}

constexpr Primitive kRankByScans{
    .name = "rank",
    .role = Role::composite,
    .infer = infer_ranks,
    .expand =
        [](const Call& call) {
          const Array x(call.inputs[0]);
          const auto [axis, descending, ties] = call.attrs.as<RankAttrs>();
          const Array sources = flat_ids_along(x, argsort(x, {axis, descending}), axis);
          const Array sorted = gather(x, sources, x.ndim(), Coverage::complete);
          return scatter(ranks_in_order(sorted, axis, ties), sources, x, x.ndim(),
                         Coverage::complete);
        },
    .stops_gradient = true,
};

constexpr Primitive kRankInSort{
    .name = "rank",
    .role = Role::opaque,
    .infer = infer_ranks,
    .run =
        [](const Call& call, Value& result) {
          if (element_count(result) == 0) return allocate(result);
          const Array x(call.inputs[0]);
          const auto attrs = call.attrs.as<RankAttrs>();
          result = sort_now(converted(x, compute_type(x.dtype())), attrs.axis, attrs.descending,
                            result.dtype, [&attrs](SortLaunch& launch, Memory ranks) {
                              launch.ranks = ranks;
                              launch.ties = attrs.ties;
                            });
        },
    .stops_gradient = true,
};

}  // namespace

Array rank(const Array& x, const RankOptions& options) {
  const int axis = single_axis("rank", x, options.axis);
  return call(x.device() == serrate::cpu() ? kRankInSort : kRankByScans, {value_of(x)},
              RankAttrs{axis, options.descending, options.ties});
}

}  // namespace serrate
