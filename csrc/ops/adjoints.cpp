// The primitives behind adjoints.hpp.
#include "ops/adjoints.hpp"

#include "graph/memory.hpp"
#include "ops/indexing/gather.hpp"
#include "ops/internal.hpp"
#include "serrate/creation.hpp"
#include "serrate/math.hpp"
#include "serrate/views.hpp"

namespace serrate::detail {
namespace {

// Two sets of axes of `x`: those where `like` has size 1 or no axis, and the subset that
// broadcasting expanded, which must be summed to get back to `like`.
std::pair<AxisSet, AxisSet> broadcast_axes(const Value& x, const Value& like) {
  const int missing = x.rank() - like.rank();
  AxisSet single = first_axes(missing);
  AxisSet expanded = single;
  for (int axis = missing + like.first_trailing_axis(); axis < x.rank(); ++axis) {
    // A dense size that meets a ragged axis can only be 1, even if it is not known yet.
    if (like.shape[axis - missing] != 1 && x.shape[axis] != kRagged) continue;
    single |= only(axis);
    if (x.shape[axis] != 1) expanded |= only(axis);
  }
  return {single, expanded};
}

// (x, like), AxesAttrs: whether summing over those axes is still the way to match `like`.
constexpr Primitive kSumsToLike{
    .name = "guard",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const auto [single, expanded] = broadcast_axes(call.input(0), call.input(1));
          const AxisSet summed = call.attrs.as<AxesAttrs>().axes;
          return verdict((expanded & ~summed) == 0 && (summed & ~single) == 0);
        },
};

// (x, like): sum_like, once the sizes that depend on data are known. Nearly always it is a view.
constexpr Primitive kSumLikeLater{
    .name = "sum_like",
    .role = Role::view,
    .infer = [](const Call& call) { return spec_like(call.input(1), call.input(0).dtype); },
    .run =
        [](const Call& call, Value& result) {
          result = *value_of(sum_like(Array(call.inputs[0]), Array(call.inputs[1])));
        },
    .shape_only = 1,
};

// (x, like).
constexpr Primitive kReshapeLike{
    .name = "reshape_like",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          Value result = spec_like(call.input(1), call.input(0).dtype);
          result.access = call.input(0).access;
          return result;
        },
    .run =
        [](const Call& call, Value& result) {
          result =
              *value_of(reshape(Array(call.inputs[0]), {result.shape.begin(), result.shape.end()}));
        },
    .shape_only = 1,
};

// (like, pieces...), EmbedAttrs. Several pieces of a half type are summed in float32.
constexpr Primitive kEmbed{
    .name = "embed",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          DType dtype = call.input(1).dtype;
          for (const ValuePtr& piece : std::span(call.inputs).subspan(2)) {
            dtype = compute_type(result_type(dtype, piece->dtype));
          }
          return spec_like(call.input(0), dtype);
        },
    .run =
        [](const Call& call, Value& result) {
          const Array whole = full_like(Array(share(result)), 0);
          const std::vector<Array> targets = extract(whole, call.attrs.as<EmbedAttrs>());
          for (std::size_t i = 0; i < targets.size(); ++i) {
            const Array piece(call.inputs[i + 1]);
            if (i > 0 && try_update(Op::add, targets[i], piece)) continue;
            assign(targets[i], i == 0 ? piece : targets[i] + piece);
          }
          result = *value_of(whole);
        },
    .shape_only = 0,
};

// (rows, segments, like), SideAttrs.
constexpr Primitive kPackLike{
    .name = "pack_like",
    .role = Role::opaque,
    .infer = [](const Call& call) { return spec_like(call.input(2), call.input(0).dtype); },
    .run =
        [](const Call& call, Value& result) {
          const PackOptions options = {.max_length = result.shape[1],
                                       .side = call.attrs.as<SideAttrs>().side};
          result =
              *value_of(pack_segments(Array(call.inputs[0]), Segments(call.inputs[1]), options));
        },
    .shape_only = 2,
};

// Each row from its position in `packed`, or zeros if packing cut it off.
Array gather_unpacked(const Array& packed, const Segments& segments, Side side) {
  Shape shape = packed.shape();
  const std::int64_t length = shape[1];
  shape[1] *= shape[0];
  shape.erase(shape.begin());
  const Ragged positions = positions_along(blank_rows(segments), kRaggedAxis);
  Array ids = segment_ids(positions) * length + positions;
  if (side == Side::left) ids = ids + maximum(length - insert_axes(segments.lengths(), only(1)), 0);
  return gather(reshape(packed, shape), Ragged(where(positions < length, ids, -1)).values(), 1,
                Coverage::any);
}

// (packed, segments), SideAttrs.
constexpr Primitive kUnpackUncut{
    .name = "unpack_uncut",
    .role = Role::opaque,
    .infer =
        [](const Call& call) {
          Dims shape = call.input(0).shape;
          shape.erase(0);
          shape[0] = call.input(1).segments->total;
          return spec(std::move(shape), call.input(0).dtype, call.input(0).device);
        },
    .run =
        [](const Call& call, Value& result) {
          const Segments segments(call.inputs[1]);
          const std::int64_t length = call.input(0).shape[1];
          const SegmentTable& table = *call.input(1).segments;
          const Array packed(call.inputs[0]);
          const auto side = call.attrs.as<SideAttrs>().side;
          result = *value_of(table.length_bound() <= length
                                 ? Array(unpack_segments(packed, segments, {.side = side}))
                                 : gather_unpacked(packed, segments, side));
        },
};

}  // namespace

Array broadcast_like(const Array& x, const Array& like) {
  return call(kBroadcastLike, {value_of(x), value_of(like)});
}

Array sum_like(const Array& x, const Array& like) {
  const AxisSet axes = broadcast_axes(*value_of(x), *value_of(like)).second;
  Shape listed;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (has(axes, axis)) listed.push_back(axis);
  }
  Array sums = axes == 0 ? x : sum(x, {.axis = listed, .keepdims = true});
  if (x.ndim() > like.ndim()) sums = remove_axes(sums, first_axes(x.ndim() - like.ndim()));
  const Dims& shape = value_of(like)->shape;
  if (std::count(shape.begin() + first_trailing_axis(like), shape.end(), kUnknown) > 0) {
    return call(kSumLikeLater, {value_of(sums), value_of(like)});
  }
  guard_verdict(kSumsToLike, {value_of(x), value_of(like)}, AxesAttrs{axes});
  return sums;
}

Array count_along(const Array& like, AxisSet axes) {
  return call(kCount, {value_of(like)}, AlongAttrs{axes});
}

Array reshape_like(const Array& x, const Array& like) {
  return call(kReshapeLike, {value_of(x), value_of(like)});
}

Array embed(std::span<const Array> pieces, const Array& like, const EmbedAttrs& paths) {
  Inputs inputs = {value_of(like)};
  for (const Array& piece : pieces) inputs.push_back(value_of(piece));
  return call(kEmbed, inputs, paths);
}

std::vector<Array> extract(const Array& x, const EmbedAttrs& paths) {
  std::vector<Array> pieces(paths.path_lengths.size(), x);
  auto next = paths.views.begin();
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    for (const auto end = next + paths.path_lengths[i]; next != end; ++next) {
      const auto [op, attrs] = next->as<ViewAttrs>();
      pieces[i] = call(*op, {value_of(pieces[i])}, attrs);
    }
  }
  return pieces;
}

Tensor pack_like(const Tensor& rows, const Segments& segments, const Tensor& like, Side side) {
  return call(kPackLike, {value_of(rows), value_of(segments), value_of(like)}, SideAttrs{side});
}

Tensor unpack_uncut(const Tensor& packed, const Segments& segments, Side side) {
  return call(kUnpackUncut, {value_of(packed), value_of(segments)}, SideAttrs{side});
}

}  // namespace serrate::detail
