// The distinct elements of a tensor, or of each segment: a sort, and the first of each run.
#include "core/message.hpp"
#include "graph/memory.hpp"
#include "graph/segments.hpp"
#include "ops/adjoints.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/selection.hpp"
#include "ops/nesting.hpp"
#include "ops/sort_now.hpp"
#include "serrate/creation.hpp"
#include "serrate/math.hpp"
#include "serrate/scans.hpp"
#include "serrate/searching.hpp"
#include "serrate/sorting.hpp"

namespace serrate {

using namespace detail;

namespace {

// A "line" is a vector, or a segment of a (B, kRagged). All of this works along the last axis.

Array line_positions(const Array& lines) { return positions_along(lines, only(lines.ndim() - 1)); }

// (sorted lines): where each run of equal elements starts.
constexpr Primitive kStartsRun = inlined([](const Call& call) {
  const Array sorted(call.inputs[0]);
  return not_equal(sorted, shift(sorted, 1, {.axis = -1})) | equal(line_positions(sorted), 0);
});

Array starts_run(const Array& sorted) { return call(kStartsRun, {value_of(sorted)}); }

// (where each run starts, all the elements), as vectors.
constexpr Primitive kRunLengths = inlined([](const Call& call) {
  const Array starts(call.inputs[0]);
  const Array next = shift(starts, -1);  // Only the last is 0.
  return where(next > 0, next, size_along(Array(call.inputs[1]), only(0))) - starts;
});

// `firsts` has the flat index at which each run starts. A segment's last run ends where the next
// segment's first starts, so the segments play no part.
Array run_lengths(const Array& sorted, const Array& firsts) {
  const Tensor lengths =
      call(kRunLengths, {value_of(as_vector(firsts)), value_of(as_vector(sorted))});
  return with_rows(firsts, lengths);
}

// (a batch of a compute type on the CPU), whose sort drops the repeats itself.
constexpr Primitive kDistinctInSort{
    .name = "unique_values",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          const Value& x = call.input(0);
          return spec(x.shape, x.dtype, x.device, unknown_segment_table(x.device, x.shape[0]));
        },
    .run =
        [](const Call& call, Value& result) {
          const Array x(call.inputs[0]);
          if (element_count(call.input(0)) == 0) {
            result = spec_like(call.input(0), x.dtype());
            return allocate(result);
          }
          Value counts = spec({result.shape[0]}, DType::int64, result.device);
          allocate(counts);
          result = sort_now(x, 1, false, x.dtype(), [&counts](SortLaunch& launch, Memory keys) {
            launch.sorted_keys = keys;
            launch.distinct_counts = counts.memory();
          });
          result.segments = value_of(Segments::from_lengths(Array(share(counts))))->segments;
          // A few values must not keep the room for all.
          if (2 * element_count(result) < element_count(call.input(0))) {
            result = *value_of(copy(Array(share(result))));
          }
        },
    .data_dependent = true,
};

Array checked_lines(std::string_view op, const Array& x, std::optional<std::int64_t> axis) {
  if (!axis && !x.is_ragged()) return as_vector(x);
  const auto shape = [&x] { return format_shape(value_of(x)->shape); };
  if (!axis) {
    fail<TypeError>(op, ": ragged shape ", shape(), " needs axis=", x.ragged_axes(),
                    ", for each segment. For the whole batch, pass its ",
                    x.ragged_axes() > 1 ? "flat_values." : "values.");
  }
  if (x.ndim() != x.ragged_axes() + 1) {
    fail<ValueError>(
        op,
        ": an axis needs a vector, or a Ragged with no trailing axes such as (B, None), got shape ",
        shape(), ".");
  }
  single_axis(op, x, axis);
  return x;
}

}  // namespace

Tensor unique_values(const Tensor& x) { return unique_values(x, std::nullopt); }

Array unique_values(const Array& x, std::optional<std::int64_t> axis) {
  const OuterAxes outer("unique_values", x);
  const Array lines = outer.strip(checked_lines("unique_values", x, axis));
  if (x.is_ragged() && x.device() == serrate::cpu() && x.dtype() == compute_type(x.dtype())) {
    return outer.restore(call(kDistinctInSort, {value_of(lines)}));
  }
  const Array sorted = sort(lines);
  return outer.restore(masked_rows(sorted, starts_run(sorted)));
}

UniqueCounts<Array> unique_counts(const Array& x, std::optional<std::int64_t> axis) {
  const OuterAxes outer("unique_counts", x);
  const Array sorted = sort(outer.strip(checked_lines("unique_counts", x, axis)));
  const Array firsts = true_rows(starts_run(sorted));
  return {outer.restore(gather(sorted, firsts, sorted.ndim(), Coverage::distinct)),
          outer.restore(run_lengths(sorted, firsts))};
}

Unique<Tensor> unique_all(const Tensor& x) {
  const Tensor elements = as_vector(x);
  const Tensor order = argsort(elements);
  const Tensor sorted = gather(elements, order, 1, Coverage::complete);
  const Tensor is_first = starts_run(sorted);
  const Tensor firsts = true_indices(is_first);
  const Array run_of_each = cumulative_sum(is_first) - 1;
  return {gather(sorted, firsts, 1, Coverage::distinct),
          gather(order, firsts, 1, Coverage::distinct),
          reshape_like(scatter(run_of_each, order, elements, 1, Coverage::complete), x),
          run_lengths(sorted, firsts)};
}

}  // namespace serrate
