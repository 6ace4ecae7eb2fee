#include "ops/indexing/gather.hpp"

#include "core/message.hpp"
#include "graph/memory.hpp"
#include "graph/trace.hpp"
#include "ops/indexing/places.hpp"
#include "serrate/creation.hpp"
#include "serrate/math.hpp"
#include "serrate/views.hpp"

namespace serrate::detail {
namespace {

// The attributes of every primitive here.
enum GatherAttr : std::uint8_t { kLeading, kCoverage, kFill };

Array lookup(const Array& table, const Array& ids) {
  return call(kLookup, {value_of(table), value_of(ids)});
}

// A gather from gathered rows goes straight to their table, so that they need not be written.
Array gather_in_graph(const Array& table, const Array& ids, int leading) {
  const std::shared_ptr<Graph> graph = graph_of(*value_of(table));
  const Node source = graph->nodes[value_of(table)->node];
  if (source.op == &kGatherRows && graph->examples[source.inputs[1]]->rank() <= leading) {
    const Array first_table(graph->examples[source.inputs[0]]);
    const Array first_ids(graph->examples[source.inputs[1]]);
    const int further = leading - first_ids.ndim();
    const Array each = size_along(table, first_axes(leading) & ~first_axes(first_ids.ndim()));
    const Array direct =
        further == 0 ? lookup(first_ids, ids)
                     : lookup(first_ids, where(ids < 0, -1, floor_divide(ids, each))) * each + ids % each;
    return gather_in_graph(first_table, where(ids < 0, -1, direct),
                           static_cast<int>(source.attrs[kLeading]) + further);
  }
  if (leading == table.ndim()) return lookup(table, ids);
  return call(kGatherRows, {value_of(table), value_of(ids)}, {leading});
}

// (table, ids).
constexpr Primitive kGather{
    .name = "gather",
    .role = Role::composite,
    .infer =
        [](const Call& call) {
          return gathered_spec(call.input(0), call.input(1), call.attr<int>(kLeading));
        },
    .expand =
        [](const Call& call) {
          return gather_in_graph(Array(call.inputs[0]), Array(call.inputs[1]),
                                 call.attr<int>(kLeading));
        },
};

// The three scatters take (like, rows, ids), and the first any number of further pairs.
Value infer_scattered(const Call& call) { return spec_like(call.input(0), call.input(1).dtype); }

constexpr Primitive kScatterDistinct{
    .name = "scatter",
    .role = Role::opaque,
    .infer = infer_scattered,
    .run =
        [](const Call& call, Value& result) {
          if (call.attr<Coverage>(kCoverage) == Coverage::complete) {
            allocate(result);
          } else {
            result = *value_of(full_like(Array(share(result)), call.attrs[kFill]));
          }
          const std::int64_t row_bytes =
              product(std::span(result.shape).subspan(call.attrs[kLeading])) * size_of(result.dtype);
          for (int i = 1; i < std::ssize(call.inputs); i += 2) {
            if (element_count(call.input(i)) == 0) continue;
            const Value rows = contiguous(call.input(i));
            const Value ids = contiguous(call.input(i + 1));
            engine_of(result.device)
                .run(ScatterLaunch{rows.memory(), ids.memory(), result.memory(), element_count(ids),
                                   row_bytes});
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
          const int leading = call.attr<int>(kLeading);
          const Array place =
              detail::call(kPosition, {value_of(blank_axes(like, 0, leading))}, {only(leading - 1)});
          const Array named = Array(call.inputs[2]) - starts_along(like, leading - 1, leading);
          return where(padded_to_rank(equal(place, named), like.ndim()), Array(call.inputs[1]),
                       false);
        },
    .shape_only = 0,
};

// (rows, their order), attrs {leading}.
constexpr Primitive kSumInOrder = inlined([](const Call& call) {
  return sum(gather(Array(call.inputs[0]), Array(call.inputs[1]), call.attr<int>(kLeading),
                    Coverage::distinct),
             {.axis = 1});
});

// Grouping the ids and summing each group needs no atomics, so it always gives the same bits.
constexpr Primitive kScatterAny{
    .name = "scatter",
    .role = Role::opaque,
    .infer = infer_scattered,
    .run =
        [](const Call& call, Value& result) {
          const Array like(call.inputs[0]);
          const Array ids(call.inputs[2]);
          const Ragged order =
              ids_by_row(ids, blank_axes(like, 0, call.attr<int>(kLeading)).element_count());
          const ValuePtr sums = apply(kSumInOrder, {call.inputs[1], value_of(order)}, {ids.ndim()});
          result.buffer = sums->buffer;
        },
    .shape_only = 0,
};

}  // namespace

Array gather(const Array& table, const Array& ids, int leading, Coverage coverage) {
  return call(kGather, {value_of(table), value_of(ids)}, {leading, attr(coverage)});
}

Array scatter(const Array& rows, const Array& ids, const Array& like, int leading,
              Coverage coverage) {
  const Inputs inputs = {value_of(like), value_of(rows), value_of(ids)};
  const Attrs attrs = {leading, attr(coverage), 0};
  if (coverage == Coverage::any) return call(kScatterAny, inputs, attrs);
  if (coverage == Coverage::single) return call(kScatterSingle, inputs, attrs);
  if (leading == like.ndim()) return call(kScatterDistinct, inputs, attrs);
  // Whole rows are better gathered: that writes each once, zeros too, and fuses with what follows.
  return gather(rows, inverse_ids(ids, blank_axes(like, 0, leading)), ids.ndim(), Coverage::distinct);
}

Array scatter_parts(std::span<const Placed> parts, const Array& like, int leading) {
  Inputs inputs = {value_of(like)};
  for (const Placed& part : parts) {
    inputs.push_back(value_of(part.rows));
    inputs.push_back(value_of(part.ids));
  }
  return call(kScatterDistinct, inputs, {leading, attr(Coverage::complete), 0});
}

Array inverse_ids(const Array& ids, const Array& like) {
  const Array places = flat_index(blank_axes(ids, 0, ids.ndim()));
  return call(kScatterDistinct, {value_of(like), value_of(places), value_of(ids)},
              {like.ndim(), attr(Coverage::distinct), -1});
}

}  // namespace serrate::detail
