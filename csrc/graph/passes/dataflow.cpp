// Collects the edges between a graph's live nodes.
#include "graph/passes/dataflow.hpp"

#include <algorithm>

namespace serrate::detail {

SmallVector<int, 4> data_inputs_of(const Node& node) {
  SmallVector<int, 4> inputs = node.inputs;
  if (node.op->shape_only >= 0) inputs.erase(node.op->shape_only);
  return inputs;
}

Dataflow::Dataflow(const Graph& graph)
    : live_(live_nodes(graph)),
      computed_(computed_nodes(graph)),
      is_output_(graph.nodes.size()),
      users_(graph.nodes.size()),
      dependencies_(graph.nodes.size()),
      dependents_(graph.nodes.size()) {
  for (const int output : graph.outputs) is_output_[output] = true;
  // Each node's last data-dependent ancestor, or -1. Such steps keep their order, so to run after
  // that one is to run after them all.
  std::vector<int> size_source(graph.nodes.size(), -1);
  for (int node = 0; node < std::ssize(graph.nodes); ++node) {
    const Node& added = graph.nodes[node];
    if (!live_[node] || added.op == nullptr) continue;
    const auto reads = data_inputs_of(added);
    dependencies_[node].assign(reads.begin(), reads.end());
    for (int i = 0; i < std::ssize(added.inputs); ++i) {
      if (computed_[node]) users_[added.inputs[i]].push_back(node);
      const int earlier = size_source[added.inputs[i]];
      size_source[node] = std::max(size_source[node], earlier);
      if (i == added.op->shape_only && earlier >= 0) dependencies_[node].push_back(earlier);
    }
    if (added.op->data_dependent) size_source[node] = node;
    for (const int earlier : dependencies_[node]) dependents_[earlier].push_back(node);
  }
}

}  // namespace serrate::detail
