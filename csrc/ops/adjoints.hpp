// The ops that gradient rules need besides the public ones. Each takes its sizes from `like` when
// it runs, so a rule reads no size, and a traced gradient serves any batch.
#pragma once

#include "graph/primitive.hpp"
#include "serrate/array.hpp"
#include "serrate/packing.hpp"

namespace serrate::detail {

Array broadcast_like(const Array& x, const Array& like);
// Sums over the axes along which `like` broadcasts to the shape of `x`.
Array sum_like(const Array& x, const Array& like);
// How many elements of `like` lie along these axes, which it keeps with size 1.
Array count_along(const Array& like, AxisSet axes);
Array reshape_like(const Array& x, const Array& like);

// Zeros shaped like `like`, with `x` in the elements that the `view` primitive selects. It is the
// gradient of a view such as a slice.
Array embed(const Array& x, const Array& like, const Primitive& view, const Attrs& attrs);
struct EmbedAttrs {
  const Primitive* view;
  Attrs view_attrs;
  SERRATE_ATTRS(view, view_attrs)
};

// The gradient of embed: applies the view that its attributes name.
Array extract(const Array& x, const Attrs& attrs_of_embed);

// pack_segments with zeros, to the padded length of `like`.
Tensor pack_like(const Tensor& rows, const Segments& segments, const Tensor& like, Side side);
// unpack_segments to all the segments' rows, with zeros for those that packing cut.
Tensor unpack_uncut(const Tensor& packed, const Segments& segments, Side side);

}  // namespace serrate::detail
