// The ops that gradient rules need besides the public ones. Each takes its sizes from `like` when
// it runs, so a rule reads no size, and a traced gradient serves any batch.
#pragma once

#include <span>
#include <vector>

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

// A call of a view primitive, such as a slice, without its input.
struct ViewAttrs {
  const Primitive* op;
  Attrs attrs;
  SERRATE_ATTRS(op, attrs)
};

// Each piece has a path: the views that lead from the whole to it, which may be none.
struct EmbedAttrs {
  std::vector<Attrs> views;  // ViewAttrs, for one path after another.
  Dims path_lengths;
  SERRATE_ATTRS(views, path_lengths)
};

// Zeros shaped like `like`, with each piece added in turn to the elements that its path selects. It
// is the gradient of those views, for one pass over the whole however many they are.
Array embed(std::span<const Array> pieces, const Array& like, const EmbedAttrs& paths);
// The gradient of embed: what each path selects of `x`.
std::vector<Array> extract(const Array& x, const EmbedAttrs& paths);

// pack_segments with zeros, to the padded length of `like`.
Tensor pack_like(const Tensor& rows, const Segments& segments, const Tensor& like, Side side);
// unpack_segments to all the segments' rows, with zeros for those that packing cut.
Tensor unpack_uncut(const Tensor& packed, const Segments& segments, Side side);

}  // namespace serrate::detail
