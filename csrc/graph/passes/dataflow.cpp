// Collects the edges between a graph's live nodes.
#include "graph/passes/dataflow.hpp"

#include <set>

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
  // The nearest data-dependent ancestors of each node.
  std::vector<std::set<int>> size_sources(graph.nodes.size());
  for (int node = 0; node < std::ssize(graph.nodes); ++node) {
    const Node& added = graph.nodes[node];
    if (!live_[node] || added.op == nullptr) continue;
    const auto reads = data_inputs_of(added);
    dependencies_[node].assign(reads.begin(), reads.end());
    for (int i = 0; i < std::ssize(added.inputs); ++i) {
      if (computed_[node]) users_[added.inputs[i]].push_back(node);
      const std::set<int>& earlier = size_sources[added.inputs[i]];
      if (!added.op->data_dependent) size_sources[node].insert(earlier.begin(), earlier.end());
      if (i == added.op->shape_only) {
        dependencies_[node].insert(dependencies_[node].end(), earlier.begin(), earlier.end());
      }
    }
    if (added.op->data_dependent) size_sources[node] = {node};
    for (const int earlier : dependencies_[node]) dependents_[earlier].push_back(node);
  }
}

}  // namespace serrate::detail
