// top_k. An engine selects the positions, reading the keys where they lie, and a gather takes the
// values.
#include <algorithm>
#include <optional>

#include "core/message.hpp"
#include "graph/memory.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/selection.hpp"
#include "ops/nesting.hpp"
#include "program/select.hpp"
#include "serrate/math.hpp"
#include "serrate/sorting.hpp"

namespace serrate {

using namespace detail;

namespace {

// Several axes, read as one.
struct MergedAxes {
  std::int64_t size = 1;
  std::int64_t stride = 0;
};

// The axes from `first` up to `end`, but for `skipped`, if one stride steps through them.
std::optional<MergedAxes> as_one_axis(const Value& x, int first, int end, int skipped) {
  MergedAxes merged;
  for (int axis = end - 1; axis >= first; --axis) {
    if (axis == skipped || x.shape[axis] == 1) continue;
    if (merged.size == 1) merged.stride = x.strides[axis];
    if (x.strides[axis] != merged.size * merged.stride) return std::nullopt;
    merged.size *= x.shape[axis];
  }
  return merged;
}

// The other axes of a dense value: those before `split` as segments, and the rest as columns.
struct LinesAlong {
  int split;
  MergedAxes segments;
  MergedAxes columns;
};

std::optional<LinesAlong> lines_along(const Value& x, int axis, bool by_segment) {
  // The first split that is tried gives a row-major result.
  for (int tried = 0; tried < (by_segment ? 1 : x.rank()); ++tried) {
    const int split = (axis + tried) % x.rank();
    const auto segments = as_one_axis(x, 0, split, axis);
    const auto columns = as_one_axis(x, split, x.rank(), axis);
    if (segments && columns) return LinesAlong{split, *segments, *columns};
  }
  return std::nullopt;
}

// Those of a result that is stored as (segments, axis, columns).
Dims strides_of_lines(const Dims& shape, int axis, int split) {
  Dims strides = shape;
  std::int64_t stride = 1;
  const auto place = [&](int each) {
    strides[each] = stride;
    stride *= shape[each];
  };
  for (int other = static_cast<int>(shape.size()) - 1; other >= 0; --other) {
    if (other != axis) place(other);
    if (other == split) place(axis);
  }
  return strides;
}

struct BestAttrs {
  int axis;
  bool largest;
  std::int64_t k;
  SERRATE_ATTRS(axis, largest, k)
};

// (x) or, on the ragged axis, (x, the result's segments), BestAttrs. The positions are in the order
// that SelectLaunch gives them.
constexpr Primitive kBestPositions{
    .name = "top_k",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          const Value& x = call.input(0);
          if (call.inputs.size() > 1) {
            return spec(x.shape, DType::int64, x.device, call.input(1).segments);
          }
          const auto attrs = call.attrs.as<BestAttrs>();
          Dims shape = x.shape;
          std::int64_t& size = shape[attrs.axis];
          if (size != kUnknown) size = std::min(size, attrs.k);
          return spec(shape, DType::int64, x.device, x.segments);
        },
    .run =
        [](const Call& call, Value& result) {
          if (element_count(result) == 0) return allocate(result);
          const Value& x = call.input(0);
          const auto attrs = call.attrs.as<BestAttrs>();
          const bool by_segment = call.inputs.size() > 1;
          const int axis = attrs.axis - (x.is_ragged() ? 1 : 0);
          Value keys = flat(x);
          if (!lines_along(keys, axis, by_segment)) keys = contiguous(keys);
          const LinesAlong lines = lines_along(keys, axis, by_segment).value();
          const Segmentation batch =
              by_segment ? Segmentation{x.segments.get(), x.segments->count, 0}
                         : Segmentation{nullptr, lines.segments.size, keys.shape[axis]};
          if (batch.max_length() > kMaxSortedRows) {
            fail<ValueError>("top_k: can select from up to ", kMaxSortedRows,
                             " elements along an axis, got ", batch.max_length(), ".");
          }
          if (!by_segment) {
            result.strides = strides_of_lines(flat(result).shape, axis, lines.split);
            if (x.is_ragged()) result.strides.insert(0, 0);
          }
          allocate(result);
          engine_of(x.device).run(SelectLaunch{batch,
                                               lines.columns.size,
                                               keys.dtype,
                                               attrs.largest,
                                               keys.memory(),
                                               lines.segments.stride,
                                               {keys.strides[axis], lines.columns.stride},
                                               std::min(attrs.k, batch.max_length()),
                                               by_segment ? result.segments.get() : nullptr,
                                               result.memory()});
        },
};

// `x` has one ragged axis at most.
TopK<Array> best_along(const Array& x, std::int64_t k, int axis, bool largest) {
  Inputs inputs = {value_of(x)};
  if (x.is_ragged() && axis == 1) {
    inputs.push_back(value_of(Segments::from_lengths(minimum(Ragged(x).segments().lengths(), k))));
  }
  const Array positions = call(kBestPositions, inputs, BestAttrs{axis, largest, k});
  const Array values = take_unchecked(x, positions, axis, Coverage::distinct);
  if (k <= kMaxRanked) return {values, positions};
  const Array order = argsort(values, {.axis = axis, .descending = largest});
  return {take_unchecked(values, order, axis, Coverage::complete),
          take_unchecked(positions, order, axis, Coverage::complete)};
}

}  // namespace

TopK<Array> top_k(const Array& x, std::int64_t k, const TopKOptions& options) {
  if (k < 0) fail<ValueError>("top_k: k must not be negative, got ", k, ".");
  const int axis = single_axis("top_k", x, options.axis);
  const OuterAxes outer("top_k", x);
  const auto [values, indices] =
      best_along(outer.strip(x), k, axis - outer.count(), options.largest);
  return {outer.restore(values), outer.restore(indices)};
}

}  // namespace serrate
