// Ops that rearrange axes: expand_dims, squeeze, permute_dims, broadcast_to, flip and reshape.
#include "serrate/views.hpp"

#include <optional>

#include "core/message.hpp"
#include "graph/memory.hpp"
#include "ops/indexing/selection.hpp"
#include "ops/nesting.hpp"

namespace serrate {

using namespace detail;

namespace {

void check_trailing(std::string_view op, const Value& x, AxisSet axes) {
  if ((axes & first_axes(x.first_trailing_axis())) != 0) {
    fail<ValueError>(op, ": only the trailing axes of ragged shape ", format_shape(x.shape),
                     " can change, got ", format_axes(axes), ".");
  }
}

// (x), AxesAttrs, which number the axes of the result.
constexpr Primitive kInsertAxes{
    .name = "expand_dims",
    .role = Role::relabel,
    .infer =
        [](const Call& call) {
          Value view = view_of(call.input(0));
          const AxisSet axes = call.attrs.as<AxesAttrs>().axes;
          check_trailing(call.op.name, view, axes);
          for (int axis = 0; axis < kMaxRank; ++axis) {
            if (!has(axes, axis)) continue;
            view.shape.insert(axis, 1);
            view.strides.insert(axis, 1);
          }
          return view;
        },
};

// (x), AxesAttrs.
constexpr Primitive kRemoveAxes{
    .name = "squeeze",
    .role = Role::relabel,
    .infer =
        [](const Call& call) {
          Value view = view_of(call.input(0));
          const AxisSet axes = call.attrs.as<AxesAttrs>().axes;
          check_trailing(call.op.name, view, axes);
          for (int axis = 0; axis < view.rank(); ++axis) {
            if (has(axes, axis) && differ(view.shape[axis], 1)) {
              fail<ValueError>("squeeze: axis ", axis, " of shape ", format_shape(view.shape),
                               " must have size 1.");
            }
          }
          view.shape = squeezed(view.shape, axes);
          view.strides = squeezed(view.strides, axes);
          return view;
        },
};

struct PermuteAttrs {
  Dims order;  // For each axis of the result, the axis of x that it is.
  SERRATE_ATTRS(order)
};

// (x), PermuteAttrs.
constexpr Primitive kPermute{
    .name = "permute_dims",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const Value& x = call.input(0);
          Value view = view_of(x);
          const Dims order = call.attrs.as<PermuteAttrs>().order;
          for (int axis = 0; axis < x.rank(); ++axis) {
            if (order[axis] != axis) check_trailing(call.op.name, x, only(axis));
            view.shape[axis] = x.shape[order[axis]];
            view.strides[axis] = x.strides[order[axis]];
          }
          return view;
        },
};

// (x, like).
constexpr Primitive kBroadcastTo{
    .name = "broadcast_to",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          check_broadcasts_to(call.op.name, call.inputs[0], call.inputs[1]);
          const Value& x = call.input(0);
          Value view = view_of(x);
          view.shape = call.input(1).shape;
          view.strides = Dims(view.rank(), 0);
          for (int own = 0, axis = view.rank() - x.rank(); own < x.rank(); ++own, ++axis) {
            if (x.shape[own] == view.shape[axis]) view.strides[axis] = x.strides[own];
          }
          view.access = std::max(view.access, Mutability::read_only);
          return view;
        },
    .shape_only = 1,
};

// (x), AxesAttrs: a row-major copy with these axes reversed.
constexpr Primitive kFlip{
    .name = "flip",
    .role = Role::opaque,
    .infer = infer_like_input,
    .run =
        [](const Call& call, Value& result) {
          Value source = call.input(0);
          const AxisSet axes = call.attrs.as<AxesAttrs>().axes;
          for (int axis = 0; axis < source.rank(); ++axis) {
            if (!has(axes, axis)) continue;
            source.offset += (source.shape[axis] - 1) * source.strides[axis];
            source.strides[axis] = -source.strides[axis];
          }
          result = copied(source);
        },
    .label =
        [](const Attrs& attrs) {
          return std::string_view(attrs.as<AxesAttrs>().axes != 0 ? "flip" : "copy");
        },
};

// What a reshape rearranges: all of a Tensor, or one row of a Ragged.
Dims reshaped_axes(const Value& x, const Dims& all) {
  return {all.begin() + x.first_trailing_axis(), all.end()};
}

// The inverse, which takes a Ragged's other axes from `kept`.
Dims with_batch_axes(const Value& x, const Dims& kept, Dims reshaped) {
  for (int axis = 0; axis < x.first_trailing_axis(); ++axis) reshaped.insert(axis, kept[axis]);
  return reshaped;
}

Dims resolved_shape(const Value& x, const Dims& asked) {
  const auto refuse = [&](std::string_view why) {
    std::string text;  // Not format_shape, which would show every -1 as the ragged axis.
    for (int axis = 0; axis < std::ssize(asked); ++axis) {
      const bool is_ragged = axis > 0 && axis <= x.ragged_axes() && asked[axis] == kRagged;
      text += message(axis == 0 ? "" : ", ", is_ragged ? "None" : std::to_string(asked[axis]));
    }
    fail<ValueError>("reshape: cannot give shape ", format_shape(x.shape), " the shape (", text,
                     "): ", why, ".");
  };
  if (x.is_ragged()) {
    for (int axis = 1; axis <= x.ragged_axes(); ++axis) {
      if (axis >= std::ssize(asked) || asked[axis] != kRagged) {
        refuse(message("axis ", axis, " must stay ragged"));
      }
    }
    if (asked[0] < -1 || (asked[0] >= 0 && differ(asked[0], x.shape[0]))) {
      refuse("the first size must be the number of segments, or -1");
    }
    check_rank("reshape", std::ssize(asked));
  }
  Dims shape = reshaped_axes(x, asked);
  if (std::ranges::count(shape, -1) > 1) refuse("only one size can be -1");
  const auto free = std::ranges::find(shape, -1) - shape.begin();
  std::ranges::replace(shape, -1, 1);
  const std::int64_t given = product(checked_shape("reshape", {shape.begin(), shape.end()}));
  const std::int64_t count = product(reshaped_axes(x, x.shape));
  if (free == std::ssize(shape)) {
    if (differ(count, given)) refuse("the numbers of elements differ");
  } else {
    if (given == 0 || (count != kUnknown && count % given != 0)) refuse("no size fits in for -1");
    shape[free] = count == kUnknown ? kUnknown : count / given;
  }
  return with_batch_axes(x, x.shape, std::move(shape));
}

// The strides for reshaping `x` without a copy, if there are any. A run of old axes that flattens
// to a single stride can be split into new axes, but no new axis can span two runs.
std::optional<Dims> strides_for(const Value& x, const Dims& shape) {
  if (is_row_major(x)) return row_major(shape);
  if (x.is_ragged()) {
    Value row = spec(reshaped_axes(x, x.shape), x.dtype, x.device);
    row.strides = reshaped_axes(x, x.strides);
    const std::optional<Dims> strides = strides_for(row, reshaped_axes(x, shape));
    return strides ? std::optional(with_batch_axes(x, x.strides, *strides)) : std::nullopt;
  }
  Dims strides(shape.size(), 1);
  int old = x.rank() - 1;
  std::int64_t left = 1;  // What the new axes have not yet taken of the current run.
  std::int64_t stride = 1;
  for (auto axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    while (left % shape[axis] != 0) {
      while (x.shape[old] == 1) --old;
      if (left == 1) stride = x.strides[old];
      if (x.strides[old] != stride * left) return {};
      left *= x.shape[old--];
    }
    if (shape[axis] != 1) strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return strides;
}

struct ReshapeAttrs {
  Dims shape;  // As the user gave it, so one size may be -1.
  bool may_copy;
  SERRATE_ATTRS(shape, may_copy)
};

// (x), ReshapeAttrs.
constexpr Primitive kReshape{
    .name = "reshape",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const Value& x = call.input(0);
          const Dims shape = resolved_shape(x, call.attrs.as<ReshapeAttrs>().shape);
          Value result = spec(shape, x.dtype, x.device, x.segments);
          result.access = x.access;
          result.untyped = x.untyped;
          return result;
        },
    .run =
        [](const Call& call, Value& result) {
          const Value& x = call.input(0);
          const std::optional<Dims> strides = strides_for(x, result.shape);
          if (!strides && !call.attrs.as<ReshapeAttrs>().may_copy) {
            fail<ValueError>("reshape: copy=False, but shape ", format_shape(x.shape),
                             " with these strides has no view of shape ",
                             format_shape(result.shape), ".");
          }
          Value source = strides ? x : copied(x);
          source.strides = strides.value_or(result.strides);
          source.shape = result.shape;
          result = std::move(source);
        },
};

}  // namespace

Value detail::view_of(const Value& x) {
  Value view = x;
  view.trace = 0;
  return view;
}

Array detail::insert_axes(const Array& x, AxisSet axes) {
  return call(kInsertAxes, {value_of(x)}, AxesAttrs{axes});
}

Array detail::remove_axes(const Array& x, AxisSet axes) {
  return call(kRemoveAxes, {value_of(x)}, AxesAttrs{axes});
}

Array expand_dims(const Array& x, const Shape& axes) {
  const std::int64_t rank = x.ndim() + std::ssize(axes);
  check_rank("expand_dims", rank);
  return insert_axes(x, checked_axes("expand_dims", axes, rank));
}

Array squeeze(const Array& x, const Shape& axes) {
  return remove_axes(x, checked_axes("squeeze", axes, x.ndim()));
}

Array permute_dims(const Array& x, const Shape& axes) {
  if (checked_axes("permute_dims", axes, x.ndim()) != first_axes(x.ndim())) {
    fail<ValueError>("permute_dims: needs each of the ", x.ndim(), " axes once, got ", axes.size(),
                     ".");
  }
  Dims order;
  for (const std::int64_t axis : axes) order.push_back(axis < 0 ? axis + x.ndim() : axis);
  return call(kPermute, {value_of(x)}, PermuteAttrs{std::move(order)});
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  return broadcast_view(x, blank("broadcast_to", shape, x.dtype(), x.device()));
}

Tensor detail::broadcast_view(const Tensor& x, const Array& like) {
  return call(kBroadcastTo, {value_of(x), value_of(like)});
}

Array flip(const Array& x, const Axes& axis) {
  const AxisSet axes = checked_axes("flip", axis, x.ndim());
  const AxisSet of_batch = axes & first_axes(first_trailing_axis(x));
  Array flipped = has(of_batch, 0) ? strided_segments(x, {.step = -1}) : x;
  for (int ragged = 1; ragged <= x.ragged_axes(); ++ragged) {
    if (!has(axes, ragged)) continue;
    const OuterAxes outer("flip", flipped, ragged - 1);
    flipped = outer.restore(flip_rows(outer.strip(flipped)));
  }
  if (of_batch != 0 && axes == of_batch) return flipped;
  return call(kFlip, {value_of(flipped)}, AxesAttrs{axes & ~of_batch});
}

Array copy(const Array& x) { return call(kFlip, {value_of(x)}, AxesAttrs{.axes = 0}); }

Array reshape(const Array& x, const Shape& shape, std::optional<bool> copy) {
  const Attrs attrs =
      ReshapeAttrs{.shape = {shape.begin(), shape.end()}, .may_copy = copy.value_or(true)};
  return call(kReshape, {value_of(copy.value_or(false) ? serrate::copy(x) : x)}, attrs);
}

}  // namespace serrate
