// Counts and sums by dense ids. It is a scatter, and so has a gather as its gradient.
#include "core/message.hpp"
#include "graph/tape.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/gather.hpp"
#include "ops/indexing/grouping.hpp"
#include "serrate/creation.hpp"
#include "serrate/sorting.hpp"

namespace serrate {

using namespace detail;

namespace {

// (weights, ids). It throws unless there is a row for each id.
constexpr Primitive kWeightsFit{
    .name = "guard",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const Value& weights = call.input(0);
          const std::int64_t ids = call.input(1).shape[0];
          common_device("bincount", call.inputs);
          if (weights.rank() == 0 || differ(weights.shape[0], ids)) {
            fail<ValueError>("bincount: the weights need a row for each of ", ids,
                             " ids, got shape ", format_shape(weights.shape), ".");
          }
          return verdict(true);
        },
};

Array sum_into_bins(const Array& ids, const Array& count, const Array& weights) {
  const DType dtype = weights.dtype();
  // A vector of half floats is widened here, so that all that read its sums see them rounded.
  const DType real = weights.ndim() == 1 ? compute_type(dtype) : dtype;
  const Array rows = converted(weights, is_float(dtype) ? real : DType::int64);
  const Array sums = scatter(rows, checked(Indexer::bincount, ids, count),
                             blank_groups(rows, count), 1, Coverage::any);
  return converted(sums, total_dtype(dtype));
}

// (ids, count), and perhaps the weights.
constexpr Primitive kBincount = inlined([](const Call& call) {
  const Array ids(call.inputs[0]);
  const bool has_weights = call.inputs.size() > 2;
  return sum_into_bins(ids, Array(call.inputs[1]),
                       has_weights ? Array(call.inputs[2]) : full_like(ids, 1, DType::int64));
});

}  // namespace

Tensor bincount(const Tensor& ids, std::int64_t count) {
  check_id_vector("bincount", ids, count);
  return call(kBincount, {value_of(ids), integer(count)});
}

Tensor bincount(const Tensor& ids, std::int64_t count, const Tensor& weights) {
  check_id_vector("bincount", ids, count);
  apply(kWeightsFit, {value_of(weights), value_of(ids)});
  // A tape must see the scatter itself.
  if (Tape::any_follows(*value_of(weights))) {
    return sum_into_bins(ids, Array(integer(count)), weights);
  }
  return call(kBincount, {value_of(ids), integer(count), value_of(weights)});
}

}  // namespace serrate
