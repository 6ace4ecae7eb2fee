// Lowering: expands composites, such as softmax, until only primitives that can run remain.
#include "graph/graph.hpp"
#include "graph/trace.hpp"

namespace serrate::detail {
namespace {

// Records a graph's nodes anew, composites followed by their expansions.
Graph expand_once(const Graph& graph, std::vector<bool>& expanded) {
  Tracer tracer;
  std::vector<ValuePtr> values;
  std::vector<int> checks;
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    const Node& node = graph.nodes[i];
    ValuePtr value = node.constant;
    if (i < graph.argument_count) value = tracer.argument(*graph.examples[i]);
    if (node.op != nullptr) {
      const Inputs inputs = inputs_of(node, values);
      const Call call{*node.op, inputs, node.attrs};
      tracer.scope = node.scope;
      value = tracer.record(call);
      if (node.op->expand != nullptr) {
        checks.push_back(value->node);
        if (!expanded[i]) value = value_of(node.op->expand(call));
      }
    }
    if (node.is_guard) tracer.guard(*value);
    values.push_back(std::move(value));
  }
  std::vector<ValuePtr> outputs;
  outputs.reserve(graph.outputs.size());
  for (const int output : graph.outputs) outputs.push_back(values[output]);
  Graph result = std::move(*tracer.finish(outputs));

  expanded.assign(result.nodes.size(), false);
  for (const int check : checks) expanded[check] = true;
  return result;
}

bool all_expanded(const Graph& graph, const std::vector<bool>& expanded) {
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const Primitive* op = graph.nodes[i].op;
    if (op != nullptr && op->expand != nullptr && !expanded[i]) return false;
  }
  return true;
}

}  // namespace

Graph lower(const Graph& graph) {
  Graph lowered = graph;
  std::vector<bool> expanded(graph.nodes.size());
  while (!all_expanded(lowered, expanded)) lowered = expand_once(lowered, expanded);
  return lowered;
}

}  // namespace serrate::detail
