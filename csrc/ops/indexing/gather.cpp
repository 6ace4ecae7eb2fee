// Gather, with the rewrites that keep its source out of memory.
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

struct GatherAttrs {
  int leading;
  Coverage coverage;
  SERRATE_ATTRS(leading, coverage)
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
    const Array each = size_along(source, axes_between(first_ids.ndim(), leading));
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
                             leading == source.ndim() && leading > first_trailing_axis(source);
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

}  // namespace

Array gather(const Array& source, const Array& ids, int leading, Coverage coverage) {
  return call(kGather, {value_of(source), value_of(ids)}, GatherAttrs{leading, coverage});
}

}  // namespace serrate::detail
