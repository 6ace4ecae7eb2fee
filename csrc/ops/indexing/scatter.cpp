// The three ways to scatter, by what is known of the ids.
#include "graph/memory.hpp"
#include "ops/adjoints.hpp"
#include "ops/index_math.hpp"
#include "ops/indexing/gather.hpp"
#include "ops/indexing/scatter_add.hpp"
#include "serrate/creation.hpp"
#include "serrate/math.hpp"

namespace serrate::detail {
namespace {

struct ScatterAttrs {
  int leading;
  Coverage coverage;
  std::int64_t fill = 0;  // What kScatterDistinct leaves in a row that no id names.
  SERRATE_ATTRS(leading, coverage, fill)
};

// The three scatters take (like, rows, ids), and the first any number of further pairs.
Value infer_scattered(const Call& call) { return spec_like(call.input(0), call.input(1).dtype); }

constexpr Primitive kScatterDistinct{
    .name = "scatter",
    .role = Role::opaque,
    .infer = infer_scattered,
    .run =
        [](const Call& call, Value& result) {
          if (call.attrs.as<ScatterAttrs>().coverage == Coverage::complete) {
            allocate(result);
          } else {
            result = *value_of(full_like(Array(share(result)), call.attrs.as<ScatterAttrs>().fill));
          }
          const std::int64_t width =
              product(std::span(result.shape).subspan(call.attrs.as<ScatterAttrs>().leading));
          for (int i = 1; i < std::ssize(call.inputs); i += 2) {
            if (element_count(call.input(i)) == 0 || element_count(result) == 0) continue;
            const Value rows = contiguous(call.input(i));
            const Value ids = contiguous(call.input(i + 1));
            engine_of(result.device)
                .run(ScatterLaunch{.to = result.memory(),
                                   .ids = ids.memory(),
                                   .kind = ScatterIds::distinct,
                                   .count = element_count(ids),
                                   .element_size = size_of(result.dtype),
                                   .from = rows.memory(),
                                   .from_stride = width,
                                   .picked = {{element_count(result) / width, width}},
                                   .inner = {{width, 1, 1}}});
          }
        },
    .shape_only = 0,
};

constexpr Primitive kScatterSingle{
    .name = "scatter",
    .role = Role::composite,
    .infer = infer_scattered,
    .expand =
        [](const Call& call) {
          const Array like(call.inputs[0]);
          const int leading = call.attrs.as<ScatterAttrs>().leading;
          const Array position = positions_along(blank_axes(like, 0, leading), only(leading - 1));
          const Array named = Array(call.inputs[2]) - starts_along(like, leading - 1, leading);
          return where(padded_to_rank(equal(position, named), like.ndim()), Array(call.inputs[1]),
                       false);
        },
    .shape_only = 0,
};

constexpr Primitive kScatterAny{
    .name = "scatter",
    .role = Role::composite,
    .infer = infer_scattered,
    .expand =
        [](const Call& call) {
          const Array like(call.inputs[0]);
          const Array rows(call.inputs[1]);
          const Array ids(call.inputs[2]);
          const int leading = call.attrs.as<ScatterAttrs>().leading;
          const Array dense = rows_of(like);
          const Array count = size_along(dense, first_axes(leading - like.ragged_axes()));
          const std::optional<Array> added =
              leading == like.ndim() ? add_elements(rows, ids, count) : std::nullopt;
          const Array sums = reshape_like(added ? *added : add_rows(rows, ids, count), dense);
          return with_rows(like, sums);
        },
    .shape_only = 0,
};

// For each element of `like`, the flat index of the one id that names it, or -1.
Array inverse_ids(const Array& ids, const Array& like) {
  const Array indices = flat_index(whole_blank(ids));
  return call(kScatterDistinct, {value_of(like), value_of(indices), value_of(ids)},
              ScatterAttrs{.leading = like.ndim(), .coverage = Coverage::distinct, .fill = -1});
}

}  // namespace

Array scatter(const Array& rows, const Array& ids, const Array& like, int leading,
              Coverage coverage) {
  const Inputs inputs = {value_of(like), value_of(rows), value_of(ids)};
  const Attrs attrs = ScatterAttrs{leading, coverage};
  if (coverage == Coverage::any) return call(kScatterAny, inputs, attrs);
  if (coverage == Coverage::single) return call(kScatterSingle, inputs, attrs);
  if (leading == like.ndim()) return call(kScatterDistinct, inputs, attrs);
  // For whole rows, invert the ids and gather: that writes each row once, zeros included, and fuses
  // with what follows.
  return gather(rows, inverse_ids(ids, blank_axes(like, 0, leading)), ids.ndim(),
                Coverage::distinct);
}

Array scatter_parts(std::span<const ScatterPart> parts, const Array& like, int leading) {
  Inputs inputs = {value_of(like)};
  for (const ScatterPart& part : parts) {
    inputs.push_back(value_of(part.rows));
    inputs.push_back(value_of(part.ids));
  }
  return call(kScatterDistinct, inputs, ScatterAttrs{leading, Coverage::complete});
}

}  // namespace serrate::detail
