#include "serrate/searching.hpp"

#include <bit>

#include "core/message.hpp"
#include "graph/memory.hpp"
#include "ops/adjoints.hpp"
#include "ops/indexing/places.hpp"
#include "ops/indexing/selection.hpp"
#include "serrate/creation.hpp"
#include "serrate/indexing.hpp"
#include "serrate/math.hpp"
#include "serrate/scans.hpp"
#include "serrate/sorting.hpp"

namespace serrate {

using namespace detail;

namespace {

// The order of sort, in which NaN is the largest.
Array sorts_before(const Array& a, const Array& b) {
  return is_float(a.dtype()) ? (a < b) | (isnan(b) & ~isnan(a)) : a < b;
}

// (sorted, values, places, stride), attrs {Side}: moves on the places that may go `stride` further.
constexpr Primitive kSearchStep = inlined([](const Call& call) {
  const Array sorted(call.inputs[0]);
  const Array values(call.inputs[1]);
  const Array places(call.inputs[2]);
  const Array further = places + Array(call.inputs[3]);
  const Array fits = further <= size_along(sorted, only(0));
  const Array passed = gather(sorted, where(fits, further - 1, -1), 1, Coverage::any);
  const bool left = call.attr<Side>(0) == Side::left;
  return where(fits & (left ? sorts_before(passed, values) : ~sorts_before(values, passed)),
               further, places);
});

// (sorted, values), attrs {Side}. A binary search, with a step for each bit of the size.
constexpr Primitive kSearchsorted{
    .name = "searchsorted",
    .role = Role::opaque,
    .infer = [](const Call& call) { return spec_like(call.input(1), DType::int64); },
    .run =
        [](const Call& call, Value& result) {
          ValuePtr places = value_of(full_like(Array(call.inputs[1]), 0, DType::int64));
          const ValuePtr sorted = share(contiguous(call.input(0)));
          const auto size = static_cast<std::uint64_t>(sorted->shape[0]);
          for (auto stride = static_cast<std::int64_t>(std::bit_floor(size)); stride > 0;
               stride /= 2) {
            places =
                apply(kSearchStep, {sorted, call.inputs[1], places, integer(stride)}, call.attrs);
          }
          result = *places;
        },
};

// (vector, sorter). It only checks.
constexpr Primitive kSorterFits{
    .name = "guard",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const Dims& shape = call.input(0).shape;
          const Dims& given = call.input(1).shape;
          if (given.size() != 1 || differ(given[0], shape[0])) {
            fail<ValueError>("searchsorted: the sorter must have shape ", format_shape(shape),
                             ", got ", format_shape(given), ".");
          }
          return verdict(true);
        },
};

// The operand as an array, in the dtype in which it meets `other`.
Array beside(const Operand& operand, const Operand& other) {
  const Array* own = operand.array();
  const Array* its = other.array();
  if (own != nullptr) {
    return converted(*own, its != nullptr ? result_type(own->dtype(), its->dtype())
                                          : result_type(own->dtype(), *other.scalar()));
  }
  return full({}, *operand.scalar(), result_type(its->dtype(), *operand.scalar()), its->device());
}

// The elements of a tensor in sorted order, and where each run of equal ones starts.
struct Runs {
  explicit Runs(const Tensor& x) : elements(as_vector(x)) {}

  Tensor elements;
  Tensor order = argsort(elements);
  Tensor sorted = gather(elements, order, 1, Coverage::complete);
  Tensor is_first = not_equal(sorted, shift(sorted, 1)) | equal(flat_index(sorted), 0);
};

}  // namespace

Array count_nonzero(const Array& x, const Axes& axis, bool keepdims) {
  checked_axes("count_nonzero", axis, x.ndim());
  return sum(converted(x, DType::boolean), {.axis = axis, .keepdims = keepdims});
}

std::vector<Tensor> nonzero(const Tensor& x) {
  if (x.ndim() == 0) fail<ValueError>("nonzero: needs at least one axis, got shape ().");
  Array rest = true_places(converted(x, DType::boolean));
  std::vector<Tensor> indices;
  for (int axis = x.ndim() - 1; axis > 0; --axis) {
    const Array size = size_along(x, only(axis));
    indices.insert(indices.begin(), rest % size);
    rest = floor_divide(rest, size);
  }
  indices.insert(indices.begin(), rest);
  return indices;
}

Array searchsorted(const Tensor& sorted, const Operand& values, Side side,
                   const std::optional<Array>& sorter) {
  constexpr std::string_view kOp = "searchsorted";
  if (sorted.ndim() != 1) {
    fail<ValueError>(kOp, ": searches a vector, got shape ", format_shape(value_of(sorted)->shape),
                     ".");
  }
  if (sorter) apply(kSorterFits, {value_of(sorted), value_of(*sorter)});
  const Tensor vector = sorter ? take(sorted, *sorter, 0) : Array(sorted);
  const Inputs inputs = {value_of(beside(vector, values)), value_of(beside(values, vector))};
  common_device(kOp, inputs);
  return call(kSearchsorted, inputs, {attr(side)});
}

Array isin(const Operand& x, const Operand& set, bool invert) {
  if (x.array() == nullptr && set.array() == nullptr) {
    fail<TypeError>("isin: at least one argument must be an array, got two numbers.");
  }
  const Array elements = beside(x, set);
  const Tensor members = sort(as_vector(beside(set, x)));
  common_device("isin", std::array{value_of(elements), value_of(members)});
  const Array places = searchsorted(members, elements);
  const Array inside = places < size_along(members, only(0));
  const Array found =
      inside & equal(gather(members, where(inside, places, -1), 1, Coverage::any), elements);
  return invert ? ~found : found;
}

Tensor unique_values(const Tensor& x) {
  const Runs runs(x);
  return masked_rows(runs.sorted, runs.is_first);
}

Unique<Tensor> unique_all(const Tensor& x) {
  const Runs runs(x);
  const Tensor firsts = true_places(runs.is_first);
  const Array next = shift(firsts, -1);  // Only the last is 0.
  const Array run_of_each = cumulative_sum(runs.is_first) - 1;
  return {gather(runs.sorted, firsts, 1, Coverage::distinct),
          gather(runs.order, firsts, 1, Coverage::distinct),
          reshape_like(scatter(run_of_each, runs.order, runs.elements, 1, Coverage::complete), x),
          where(next > 0, next, size_along(runs.elements, only(0))) - firsts};
}

}  // namespace serrate
