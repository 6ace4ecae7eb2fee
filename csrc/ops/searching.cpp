// searchsorted and isin, which are binary searches: the engine's own, or else made of gathers.
#include "serrate/searching.hpp"

#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/message.hpp"
#include "graph/memory.hpp"
#include "graph/segments.hpp"
#include "ops/adjoints.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/selection.hpp"
#include "ops/integer_and_float.hpp"
#include "ops/nesting.hpp"
#include "program/search.hpp"
#include "serrate/creation.hpp"
#include "serrate/indexing.hpp"
#include "serrate/math.hpp"
#include "serrate/sorting.hpp"

namespace serrate {

using namespace detail;

namespace {

// The order of sort, in which NaN is the largest.
Array sorts_before(const Array& a, const Array& b) {
  if (!is_float(b.dtype())) return a < b;
  return (a < b) | (is_float(a.dtype()) ? isnan(b) & ~isnan(a) : isnan(b));
}

constexpr int kRoundsAtOnce = 4;
constexpr std::int64_t kFewKeys = 1 << 16;

// (sorted, values, cursors, ends, strides...), SideAttrs: some rounds of the binary search. Each
// advances a cursor by its stride if the value belongs at least that far on.
constexpr Primitive kSearchRounds = inlined([](const Call& call) {
  const Array sorted(call.inputs[0]);
  const Array values(call.inputs[1]);
  const bool left = call.attrs.as<SideAttrs>().side == Side::left;
  Array cursors(call.inputs[2]);
  for (int round = 0; round < kRoundsAtOnce; ++round) {
    const Array further = cursors + Array(call.inputs[4 + round]);
    const Array fits = further <= Array(call.inputs[3]);
    const Array passed = gather(sorted, where(fits, further - 1, -1), 1, Coverage::any);
    cursors = where(fits & (left ? sorts_before(passed, values) : ~sorts_before(values, passed)),
                    further, cursors);
  }
  return cursors;
});

// A binary search for each value in its own run of `sorted`, from its start up to its end. It takes
// a round for each bit of the longest run's length.
Array search(const Array& sorted, const Array& values, Array starts, const Array& ends,
             std::int64_t longest, Side side) {
  const ValuePtr keys = share(contiguous(*value_of(sorted)));
  auto stride = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(longest));
  while (stride > 0) {
    Inputs inputs = {keys, value_of(values), value_of(starts), value_of(ends)};
    for (int round = 0; round < kRoundsAtOnce; ++round, stride /= 2) {
      inputs.push_back(integer(stride));
    }
    starts = call(kSearchRounds, inputs, SideAttrs{side});
  }
  return starts;
}

// False if the search family does not suit these.
bool search_in_engine(const Array& sorted, const Array& values, Side side, Value& result) {
  const std::int64_t length = value_of(sorted)->shape[0];
  const std::int64_t count = element_count(result);
  if (sorted.dtype() != values.dtype() || length == 0 || count == 0) return false;
  const DType dtype = compute_type(sorted.dtype());
  // Widening the keys must not cost a few values more than their search.
  if (dtype != sorted.dtype() && length > std::max(count, kFewKeys)) return false;
  const Value keys = contiguous(*value_of(converted(sorted, dtype)));
  const Value wanted = contiguous(*value_of(converted(values, dtype)));
  allocate(result);
  engine_of(result.device)
      .run(SearchLaunch{dtype, keys.memory(), wanted.memory(), result.memory(), length, count,
                        side == Side::right});
  return true;
}

// (sorted, values), SideAttrs.
constexpr Primitive kSearchsorted{
    .name = "searchsorted",
    .role = Role::opaque,
    .infer = [](const Call& call) { return spec_like(call.input(1), DType::int64); },
    .run =
        [](const Call& call, Value& result) {
          const Array values(call.inputs[1]);
          const Side side = call.attrs.as<SideAttrs>().side;
          if (search_in_engine(Array(call.inputs[0]), values, side, result)) return;
          const std::int64_t size = call.input(0).shape[0];
          result =
              *value_of(search(Array(call.inputs[0]), values, full_like(values, 0, DType::int64),
                               Array(integer(size)), size, side));
        },
};

// (sorted, values, cursors, ends): whether each value is at the index where its search ended.
constexpr Primitive kIsFound = inlined([](const Call& call) {
  const Array cursors(call.inputs[2]);
  const Array inside = cursors < Array(call.inputs[3]);
  const Array there = gather(Array(call.inputs[0]), where(inside, cursors, -1), 1, Coverage::any);
  return inside & equal(there, Array(call.inputs[1]));
});

// The result of looking for `x` in the segments of `batch`. A dense `x` has a row for each segment,
// or else one for all.
Value spec_in_segments(const Call& call, const Value& x, const Value& batch, DType dtype) {
  const Device device = common_device(call.op.name, call.inputs);
  Dims shape = x.rank() > 0 ? x.shape : Dims{1};
  if (!x.is_ragged() && shape[0] == 1) shape[0] = batch.shape[0];
  if (differ(shape[0], batch.shape[0])) {
    fail<ValueError>(call.op.name, ": a Ragged is searched segment by segment, so the first sizes ",
                     "must agree, got shapes ", format_shape(call.input(0).shape), " and ",
                     format_shape(call.input(1).shape), ". To search all of it, pass its values.");
  }
  return spec(std::move(shape), dtype, device, x.segments);
}

// The flat indices at which the segments start and end, aligned with the axes of `like`.
RowSpans aligned_spans(const Ragged& batch, const Value& like) {
  const auto [starts, ends] = row_spans(batch);
  return {padded_to_rank(starts, like.rank()), padded_to_rank(ends, like.rank())};
}

// Where each value goes in its own segment, as flat indices with the shape of `like`.
Array search_segments(const Ragged& sorted, const Array& values, const Value& like, Side side) {
  const auto [starts, ends] = aligned_spans(sorted, like);
  return search(as_vector(sorted), values, broadcast_like(starts, Array(share(like))), ends,
                value_of(sorted)->segments->length_bound(), side);
}

// (sorted batch, values), SideAttrs.
constexpr Primitive kSearchSegments{
    .name = "searchsorted",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          return spec_in_segments(call, call.input(1), call.input(0), DType::int64);
        },
    .run =
        [](const Call& call, Value& result) {
          const Ragged sorted{Array(call.inputs[0])};
          const Array cursors = search_segments(sorted, Array(call.inputs[1]), result,
                                                call.attrs.as<SideAttrs>().side);
          result = contiguous(*value_of(cursors - aligned_spans(sorted, result).starts));
        },
};

// (x, ragged set).
constexpr Primitive kIsinSegments{
    .name = "isin",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          return spec_in_segments(call, call.input(0), call.input(1), DType::boolean);
        },
    .run =
        [](const Call& call, Value& result) {
          const Array x(call.inputs[0]);
          const Value& set = call.input(1);
          const std::int64_t width = product(std::span(set.shape).subspan(2));
          const Segments segments(share(segments_value(scaled(set.segments.innermost(), width))));
          const Ragged sorted = sort(Ragged(as_vector(Array(call.inputs[1])), segments));
          const Array cursors = search_segments(sorted, x, result, Side::left);
          result = *apply(kIsFound, {value_of(as_vector(sorted)), value_of(x), value_of(cursors),
                                     value_of(aligned_spans(sorted, result).ends)});
        },
};

// (vector or batch, sorter). It throws unless their shapes are equal.
constexpr Primitive kSorterFits{
    .name = "guard",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const Dims& shape = call.input(0).shape;
          const Dims& given = call.input(1).shape;
          if (given.size() != shape.size() || differ(given[0], shape[0]) ||
              call.input(0).ragged_axes() != call.input(1).ragged_axes()) {
            fail<ValueError>("searchsorted: the sorter must have shape ", format_shape(shape),
                             ", got ", format_shape(given), ".");
          }
          check_same_lengths("searchsorted: a batch and its sorter", call.input(0).segments,
                             call.input(1).segments);
          return verdict(true);
        },
};

Array search_array(const Array& sorted, const Array& values, Side side) {
  const Inputs inputs = {value_of(sorted), value_of(values)};
  common_device(kSearchsorted.name, inputs);
  return call(sorted.is_ragged() ? kSearchSegments : kSearchsorted, inputs, SideAttrs{side});
}

// So that the error for a number that does not fit names this op, rather than one that it calls.
void check_number(std::string_view op, const Operand& operand, const Array& other) {
  if (const auto number = operand.scalar()) {
    scalar_value(op, *number, result_type(other.dtype(), *number));
  }
}

Array search_number(const Array& sorted, Scalar number, Side side) {
  const DType dtype = result_type(sorted.dtype(), number);
  if (is_float(sorted.dtype()) || !is_float(dtype)) {
    return search_array(sorted, full({}, number, dtype, sorted.device()), side);
  }
  const double real =
      std::isnan(number.real()) ? std::numeric_limits<double>::infinity() : number.real();
  const IntegerBound bound =
      integer_bound(side == Side::left ? Op::less : Op::less_equal, sorted.dtype(), real);
  const Array one = blank(kSearchsorted.name, {}, dtype, sorted.device());
  const Array position = search_array(sorted, broadcast_like(bound.value, one), side);
  const Array length =
      sorted.is_ragged() ? Array(Ragged(sorted).segments().lengths()) : size_along(sorted, only(0));
  const Array end = where(broadcast_like(bound.answer, one), length, 0);
  return where(bound.decides, end, position);
}

Array is_member(const Array& x, const Array& set) {
  if (set.is_ragged()) {
    const OuterAxes outer("isin", set);
    return outer.restore(
        call(kIsinSegments, {value_of(outer.strip(x)), value_of(outer.strip(set))}));
  }
  common_device("isin", std::array{value_of(x), value_of(set)});
  const Tensor sorted = sort(as_vector(set));
  // A fused half value may still be a float32, which would equal nothing in the rounded set.
  const Array wanted = is_half(x.dtype()) ? astype(x, x.dtype()) : x;
  return call(kIsFound, {value_of(sorted), value_of(wanted), value_of(searchsorted(sorted, x)),
                         value_of(size_along(sorted, only(0)))});
}

Array is_member(Scalar number, const Array& set) {
  const int first = set.ragged_axes();
  Shape axes(set.ndim() - first);
  std::iota(axes.begin(), axes.end(), first);
  return any(equal(set, number), {.axis = axes});
}

}  // namespace

Array searchsorted(const Array& sorted, const Operand& values, Side side,
                   const std::optional<Array>& sorter) {
  constexpr std::string_view kOp = "searchsorted";
  if (sorted.ndim() != sorted.ragged_axes() + 1) {
    fail<ValueError>(kOp,
                     ": searches a vector, or each segment of a Ragged with no trailing axes such "
                     "as (B, None), got shape ",
                     format_shape(value_of(sorted)->shape), ".");
  }
  check_number(kOp, values, sorted);
  if (sorter) apply(kSorterFits, {value_of(sorted), value_of(*sorter)});
  const OuterAxes outer(kOp, sorted);
  const Array ordered = outer.strip(sorter ? take(sorted, *sorter, -1) : sorted);
  const Array* array = values.array();
  if (array == nullptr) return outer.restore(search_number(ordered, *values.scalar(), side));
  const Array wanted = outer.strip(*array);
  if (sorted.is_ragged() && wanted.ndim() == 1) {
    fail<ValueError>(
        kOp, ": a vector of values is ambiguous for a Ragged, got shape ",
        format_shape(value_of(*array)->shape),
        outer.count() > 0
            ? ". Pass b[..., None] for one in each segment."
            : ". Pass b[:, None] for one in each segment, or b[None] for all in each.");
  }
  return outer.restore(search_array(ordered, wanted, side));
}

Array isin(const Operand& x, const Operand& set, bool invert) {
  if (x.array() == nullptr && set.array() == nullptr) {
    fail<TypeError>("isin: at least one argument must be an array, got two numbers.");
  }
  if (set.array() != nullptr) check_number("isin", x, *set.array());
  if (x.array() != nullptr) check_number("isin", set, *x.array());
  const Array found = set.array() == nullptr ? equal(x, set)
                      : x.array() == nullptr ? is_member(*x.scalar(), *set.array())
                                             : is_member(*x.array(), *set.array());
  return invert ? ~found : found;
}

}  // namespace serrate
