// Gather, with the rewrites that keep its source out of memory, and the three ways to scatter.
#include "ops/indexing/gather.hpp"

#include <limits>
#include <map>
#include <optional>
#include <utility>

#include "graph/memory.hpp"
#include "graph/trace.hpp"
#include "ops/adjoints.hpp"
#include "ops/index_math.hpp"
#include "serrate/creation.hpp"
#include "serrate/math.hpp"
#include "serrate/packing.hpp"

namespace serrate::detail {
namespace {

// The attributes of every gather and scatter here.
struct GatherAttrs {
  int leading;
  Coverage coverage;
  std::int64_t fill = 0;  // What kScatterDistinct leaves in a row that no id names.
  SERRATE_ATTRS(leading, coverage, fill)
};

Array lookup(const Array& source, const Array& ids) {
  return call(kLookup, {value_of(source), value_of(ids)});
}

// The node that gives a traced value. A constant has none.
Node producer_of(const Array& x) {
  const std::shared_ptr<Graph> graph = graph_of(*value_of(x));
  return graph ? graph->nodes[value_of(x)->node] : Node{};
}

// Rewrites a gather of a gather as one gather with composed ids, so that the intermediate rows are
// never stored.
Array gather_in_graph(const Array& source, const Array& ids, int leading) {
  const std::shared_ptr<Graph> graph = graph_of(*value_of(source));
  const Node producer = producer_of(source);
  if (producer.op == &kGatherRows && graph->examples[producer.inputs[1]]->rank() <= leading) {
    const Array first_source(graph->examples[producer.inputs[0]]);
    const Array first_ids(graph->examples[producer.inputs[1]]);
    const int further = leading - first_ids.ndim();
    const Array each = size_along(source, first_axes(leading) & ~first_axes(first_ids.ndim()));
    Array direct =
        lookup(first_ids, further == 0 ? ids : where(ids < 0, -1, floor_divide(ids, each)));
    if (further > 0) direct = where(direct < 0, direct, direct * each + ids % each);
    return gather_in_graph(first_source, where(ids < 0, ids, direct),
                           producer.attrs.as<RowsAttrs>().leading + further);
  }
  if (leading == source.ndim()) return lookup(source, ids);
  return call(kGatherRows, {value_of(source), value_of(ids)}, RowsAttrs{leading});
}

bool is_elementwise(const Node& node) { return node.op == &kElementwise || node.op == &kCast; }

// Pushes a gather of one element per row through the ops that produce its source. For example,
// picking one column of a log_softmax then computes only that column. The source must come from a
// single array through elementwise ops, scalars and reductions of the last axis. It then has that
// array's shape at every replay, so the same ids apply.
class GatherPushdown {
 public:
  GatherPushdown(const Graph& graph, Array ids) : graph_(graph), ids_(std::move(ids)) {}

  std::optional<Array> picked(int node) {
    if (const auto done = done_.find(node); done != done_.end()) return done->second;
    if (--nodes_left_ < 0) return {};
    return done_[node] = pick(node);
  }

 private:
  std::optional<Array> pick(int node) {
    Array x(graph_.examples[node]);
    const Node producer = graph_.nodes[node];
    if (x.ndim() == 0) return x;
    if (x.ndim() != ids_.ndim()) return {};
    if (producer.op == &kReduce && producer.attrs.as<AlongAttrs>().axes == only(x.ndim() - 1) &&
        !info(producer.attrs.as<AlongAttrs>().reducer).acc.is_int64) {
      return picked(producer.inputs[0]) ? std::optional(x) : std::nullopt;
    }
    if (is_elementwise(producer)) {
      Inputs inputs;
      for (const int input : producer.inputs) {
        const std::optional<Array> operand = picked(input);
        if (!operand) return {};
        inputs.push_back(value_of(*operand));
      }
      return call(*producer.op, inputs, producer.attrs);
    }
    const bool is_at_hand =
        producer.op == nullptr || producer.op == &kGatherRows || !is_fusible(producer.op->role);
    if (!is_at_hand || std::exchange(has_array_, true)) return {};
    return gather_in_graph(x, ids_, x.ndim());
  }

  const Graph& graph_;
  Array ids_;
  std::map<int, std::optional<Array>> done_;
  int nodes_left_ = 32;  // In nodes.
  bool has_array_ = false;
};

Array expand_gather(const Call& call) {
  const Array source(call.inputs[0]);
  const Array ids(call.inputs[1]);
  const int leading = call.attrs.as<GatherAttrs>().leading;
  const bool picks_columns = call.attrs.as<GatherAttrs>().coverage == Coverage::single &&
                             leading == source.ndim() && (!source.is_ragged() || leading > 2);
  if (picks_columns && is_float(source.dtype()) && is_elementwise(producer_of(source))) {
    const std::shared_ptr<Graph> graph = graph_of(call.input(0));
    if (const std::optional<Array> picked =
            GatherPushdown(*graph, ids).picked(call.input(0).node)) {
      return where(ids < 0, std::numeric_limits<double>::quiet_NaN(), *picked);
    }
  }
  return gather_in_graph(source, ids, leading);
}

// (source, ids), GatherAttrs.
constexpr Primitive kGather{
    .name = "gather",
    .role = Role::composite,
    .infer =
        [](const Call& call) {
          return gathered_spec(call.input(0), call.input(1), call.attrs.as<GatherAttrs>().leading);
        },
    .expand = expand_gather,
};

// The three scatters take (like, rows, ids), and the first any number of further pairs.
Value infer_scattered(const Call& call) { return spec_like(call.input(0), call.input(1).dtype); }

constexpr Primitive kScatterDistinct{
    .name = "scatter",
    .role = Role::opaque,
    .infer = infer_scattered,
    .run =
        [](const Call& call, Value& result) {
          if (call.attrs.as<GatherAttrs>().coverage == Coverage::complete) {
            allocate(result);
          } else {
            result = *value_of(full_like(Array(share(result)), call.attrs.as<GatherAttrs>().fill));
          }
          const std::int64_t row_bytes =
              product(std::span(result.shape).subspan(call.attrs.as<GatherAttrs>().leading)) *
              size_of(result.dtype);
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
          const int leading = call.attrs.as<GatherAttrs>().leading;
          const Array position = positions_along(blank_axes(like, 0, leading), only(leading - 1));
          const Array named = Array(call.inputs[2]) - starts_along(like, leading - 1, leading);
          return where(padded_to_rank(equal(position, named), like.ndim()), Array(call.inputs[1]),
                       false);
        },
    .shape_only = 0,
};

// Permutes the rows of a traced batch by `order`, which has no negative ids. If the batch is a
// broadcast of smaller values, this gathers those instead, so that the batch is never stored.
Array in_order(const Array& x, const Ragged& batch, const Ragged& order) {
  if (x.ndim() < batch.ndim()) return x;
  if (!x.is_ragged()) {  // It has a row for each segment, or one for all.
    const Array segments = lookup(segment_ids(batch), order);
    return gather(x, where(segments < size_along(x, kBatchAxis), segments, 0), 2, Coverage::any);
  }
  const std::shared_ptr<Graph> graph = graph_of(*value_of(x));
  if (!graph || x.ndim() == 2 || !is_made_of_smaller(*graph, value_of(x)->node)) {
    return gather(x, order, 2, Coverage::distinct);
  }
  const Node producer = graph->nodes[value_of(x)->node];
  Inputs inputs;
  for (const int input : producer.inputs) {
    const Array each(graph->examples[input]);
    const bool is_like = std::ssize(inputs) == producer.op->shape_only;
    inputs.push_back(
        value_of(is_like ? blank_batch(order.segments(), each, 2) : in_order(each, batch, order)));
  }
  return call(*producer.op, inputs, producer.attrs);
}

// Grouping the ids and summing each group needs no atomics, so it always gives the same bits.
constexpr Primitive kScatterAny{
    .name = "scatter",
    .role = Role::composite,
    .infer = infer_scattered,
    .expand =
        [](const Call& call) {
          const Array like(call.inputs[0]);
          const Array rows(call.inputs[1]);
          const Array ids(call.inputs[2]);
          const int leading = call.attrs.as<GatherAttrs>().leading;
          const Array dense = like.is_ragged() ? Ragged(like).values() : like;
          const Ragged order =
              ids_by_row(ids, size_along(dense, first_axes(leading - (like.is_ragged() ? 1 : 0))));
          const Array grouped = ids.is_ragged() && ids.ndim() == 2
                                    ? in_order(rows, rows, order)
                                    : gather(rows, order, ids.ndim(), Coverage::distinct);
          const Array sums = reshape_like(sum(grouped, {.axis = 1}), dense);
          return like.is_ragged() ? Array(Ragged(like).with_values(sums)) : sums;
        },
    .shape_only = 0,
};

}  // namespace

Array gather(const Array& source, const Array& ids, int leading, Coverage coverage) {
  return call(kGather, {value_of(source), value_of(ids)}, GatherAttrs{leading, coverage});
}

Array scatter(const Array& rows, const Array& ids, const Array& like, int leading,
              Coverage coverage) {
  const Inputs inputs = {value_of(like), value_of(rows), value_of(ids)};
  const Attrs attrs = GatherAttrs{leading, coverage};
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
  return call(kScatterDistinct, inputs, GatherAttrs{leading, Coverage::complete});
}

Array inverse_ids(const Array& ids, const Array& like) {
  const Array indices = flat_index(whole_blank(ids));
  return call(kScatterDistinct, {value_of(like), value_of(indices), value_of(ids)},
              GatherAttrs{.leading = like.ndim(), .coverage = Coverage::distinct, .fill = -1});
}

}  // namespace serrate::detail
