// The array API's manipulation functions (repeat, tile, diff, ...), written as views and
// gathers.
#include "serrate/manipulation.hpp"

#include "core/message.hpp"
#include "graph/trace.hpp"
#include "ops/adjoints.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/selection.hpp"
#include "serrate/creation.hpp"
#include "serrate/indexing.hpp"
#include "serrate/math.hpp"
#include "serrate/packing.hpp"

namespace serrate {

using namespace detail;

namespace {

// (a blank of each array...): the shape that they broadcast to.
constexpr Primitive kBlankBroadcast{
    .name = "blank",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          return broadcast_spec("broadcast_arrays", call.inputs, DType::int64);
        },
};

// Repeating is a broadcast, of shape (outer, 1, inner) to (outer, times, inner).
enum class RepeatStage : std::uint8_t { source, broadcast, result };

struct RepeatAttrs {
  int axis;
  bool whole;  // Whether the whole axis repeats, as in tile, rather than each entry.
  RepeatStage stage;
  SERRATE_ATTRS(axis, whole, stage)
};

// (x, times), RepeatAttrs: the shape of `x` at that stage.
constexpr Primitive kBlankRepeated{
    .name = "blank",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const auto [axis, whole, stage] = call.attrs.as<RepeatAttrs>();
          const auto times = static_cast<std::int64_t>(call.input(1).bits);
          Dims shape = call.input(0).shape;
          if (stage == RepeatStage::result) {
            shape[axis] = product(Dims{shape[axis], times});
          } else {
            const int split = whole ? axis : axis + 1;
            shape = Dims{product(std::span(shape).first(split)),
                         stage == RepeatStage::source ? 1 : times,
                         product(std::span(shape).subspan(split))};
          }
          return spec(std::move(shape), DType::int64, call.input(0).device);
        },
    .shape_only = 0,
};

Array repeat_along(std::string_view op, const Array& x, int axis, std::int64_t times, bool whole) {
  if (times < 0) fail<ValueError>(op, ": cannot repeat ", times, " times.");
  if (x.is_ragged()) {
    return with_rows(x, repeat_along(op, rows_of(x), axis - x.ragged_axes(), times, whole));
  }
  const auto blank_at = [&](RepeatStage stage) {
    return call(kBlankRepeated, {value_of(x), integer(times)}, RepeatAttrs{axis, whole, stage});
  };
  const Array result = blank_at(RepeatStage::result);
  const Array source = reshape_like(x, blank_at(RepeatStage::source));
  return reshape_like(broadcast_like(source, blank_at(RepeatStage::broadcast)), result);
}

// Fails early if the result cannot be allocated. Axes are tiled one at a time, so otherwise all but
// the last would be computed first.
void check_room_to_tile(const Tensor& x, Shape repetitions) try {
  if (is_tracing() || std::ranges::any_of(repetitions, [](auto times) { return times < 0; }))
    return;
  repetitions.push_back(product(value_of(x)->shape));
  empty({product(repetitions)}, x.dtype(), x.device());
} catch (Error& error) {
  error.add_context("tile");
  throw;
}

// Prepares diff's `prepend` or `append`: a scalar is broadcast to one entry along the axis.
Array as_entries(const Array& part, const Array& x, int axis) {
  return part.ndim() > 0 ? part : broadcast_like(part, count_along(x, only(axis)));
}

}  // namespace

Array moveaxis(const Array& x, const Shape& source, const Shape& destination) {
  const AxisSet moved = checked_axes("moveaxis", source, x.ndim());
  const AxisSet taken = checked_axes("moveaxis", destination, x.ndim());
  if (source.size() != destination.size()) {
    fail<ValueError>("moveaxis: needs a destination for each of ", source.size(), " axes, got ",
                     destination.size(), ".");
  }
  Shape order(x.ndim());
  for (std::size_t i = 0; i < source.size(); ++i) {
    order[checked_axis("moveaxis", destination[i], x.ndim())] = source[i];
  }
  for (int to = 0, axis = 0; to < x.ndim(); ++to) {
    if (has(taken, to)) continue;
    while (has(moved, axis)) ++axis;
    order[to] = axis++;
  }
  return permute_dims(x, order);
}

Array matrix_transpose(const Array& x) {
  if (x.ndim() < 2) {
    fail<ValueError>("matrix_transpose: needs matrices on the last two axes, got shape ",
                     format_shape(value_of(x)->shape), ".");
  }
  return moveaxis(x, {-1}, {-2});
}

std::vector<Array> unstack(const Array& x, std::int64_t axis) {
  const int chosen = checked_axis("unstack", axis, x.ndim());
  if (is_ragged_axis(x, chosen)) {
    fail<ValueError>("unstack: segments differ in length, so axis ", chosen, " of ragged shape ",
                     format_shape(value_of(x)->shape), " has no number of entries.");
  }
  std::vector<Index> indices(chosen + 1, Slice{});
  const std::int64_t size = x.size(chosen);
  check_part_count("unstack", size, 0);
  std::vector<Array> entries;
  for (std::int64_t i = 0; i < size; ++i) {
    indices.back() = i;
    entries.push_back(x.is_ragged() ? index(x, indices) : selected(x, chosen, i));
  }
  return entries;
}

std::vector<Tensor> broadcast_arrays(const std::vector<Tensor>& arrays) {
  if (arrays.empty()) return {};
  Inputs blanks;
  for (const Tensor& each : arrays) blanks.push_back(value_of(whole_blank(each)));
  const Array like = call(kBlankBroadcast, blanks);
  std::vector<Tensor> views = arrays;
  for (Tensor& each : views) each = broadcast_view(each, like);
  return views;
}

std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors, bool cartesian) {
  const std::int64_t rank = std::ssize(vectors);
  check_rank("meshgrid", rank);
  std::vector<Tensor> grids = vectors;
  for (int i = 0; i < rank; ++i) {
    common_device("meshgrid", std::array{value_of(vectors[0]), value_of(vectors[i])});
    if (vectors[i].ndim() != 1) {
      fail<ValueError>("meshgrid: needs vectors, got shape ",
                       format_shape(value_of(vectors[i])->shape), ".");
    }
    const int axis = cartesian && rank > 1 && i < 2 ? 1 - i : i;
    grids[i] = insert_axes(vectors[i], first_axes(rank) & ~only(axis));
  }
  grids = broadcast_arrays(grids);
  for (Tensor& each : grids) each = copy(each);
  return grids;
}

Array repeat(const Array& x, const Operand& repeats, std::optional<std::int64_t> axis) {
  if (!axis) return repeat(as_vector(x), repeats, 0);
  const int chosen = checked_axis("repeat", *axis, x.ndim());
  if (chosen < first_trailing_axis(x)) {
    fail<ValueError>("repeat: takes only the trailing axes of ragged shape ",
                     format_shape(value_of(x)->shape), ", got axis ", chosen, ". See take.");
  }
  if (const Scalar* times = repeats.scalar()) {
    if (default_dtype(*times) != DType::int64) {
      fail<TypeError>("repeat: the count must be an integer, got ", format_scalar(*times), ".");
    }
    return repeat_along("repeat", x, chosen, scalar_value("repeat", *times, DType::int64)->bits,
                        false);
  }
  try {
    const Array counts = broadcast_like(*repeats.array(), blank_axes(x, chosen, chosen + 1));
    const Ragged entries = segment_ids(blank_rows(Segments::from_lengths(counts)));
    if (chosen == 0) return gather(x, entries.values(), 1, Coverage::any);  // They need no check.
    return take_axes(Indexer::take, x, entries.values(), chosen, chosen + 1);
  } catch (Error& error) {
    error.add_context("repeat, with a count for each entry");
    throw;
  }
}

Tensor tile(const Tensor& x, const Shape& repetitions) {
  const std::int64_t missing = std::ssize(repetitions) - x.ndim();
  check_rank("tile", std::ssize(repetitions));
  check_room_to_tile(x, repetitions);
  Array tiled = missing > 0 ? insert_axes(x, first_axes(missing)) : Array(x);
  bool is_copy = false;
  for (int i = 1; i <= std::ssize(repetitions); ++i) {
    const std::int64_t times = repetitions.end()[-i];
    if (times == 1) continue;
    tiled = repeat_along("tile", tiled, tiled.ndim() - i, times, true);
    is_copy = true;
  }
  return is_copy ? tiled : copy(tiled);
}

Array diff(const Array& x, const DiffOptions& options) {
  const int axis = single_axis("diff", x, options.axis);
  if (options.n < 0) fail<ValueError>("diff: n must not be negative, got ", options.n, ".");
  std::vector<Array> parts = {x};
  if (options.prepend) parts.insert(parts.begin(), as_entries(*options.prepend, x, axis));
  if (options.append) parts.push_back(as_entries(*options.append, x, axis));
  Array result = parts.size() > 1 || options.n == 0 ? concat(parts, axis) : x;

  std::vector<Index> later(axis + 1, Slice{});
  std::vector<Index> earlier = later;
  later.back() = Slice{.start = 1};
  earlier.back() = Slice{.stop = -1};
  for (std::int64_t round = 0; round < options.n; ++round) {
    const Array next = index(result, later);
    const Array previous = index(result, earlier);
    result = result.dtype() == DType::boolean ? not_equal(next, previous) : next - previous;
    // A huge n would go on for ever, long after nothing is left.
    const Value& left = *value_of(result);
    if (!is_tracing() && size_at(left, left.shape[axis] == kRagged ? kTotal : axis) == 0) break;
  }
  return result;
}

}  // namespace serrate
