// Tracks views and in-place writes as a trace is recorded (see aliases.hpp).
#include "graph/aliases.hpp"

#include "core/message.hpp"
#include "graph/results.hpp"

namespace serrate::detail {

void Aliases::add(const Node& node) {
  const int index = static_cast<int>(nodes_.size());
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (i == node.op->shape_only) continue;
    if (is_stale(node.inputs[i])) fail_stale(label_of(*node.op, node.attrs));
    nodes_[base(node.inputs[i])].last_reader = index;
  }
  const bool shares = !node.inputs.empty() && is_view(node.op->role) && node.op->shape_only != 0 &&
                      node.op != &kResult;
  nodes_.push_back(shares ? NodeMemory{base(node.inputs[0]), origin(node.inputs[0])}
                          : NodeMemory{index, index});
}

void Aliases::separate_last() {
  const int index = static_cast<int>(nodes_.size()) - 1;
  nodes_.back() = {index, index};
}

void Aliases::write(Write write) {
  nodes_[base(write.target)].is_overwritten = true;
  nodes_[write.source].origin = origin(write.target);
  nodes_[write.source].replaces = write.target;
  writes_.push_back(write);
}

int Aliases::in_origin(Graph& graph, int node) const {
  std::vector<int> views;
  while (base(node) != origin(node)) {
    const bool is_source = nodes_[node].replaces >= 0;
    if (!is_source) views.push_back(node);
    node = is_source ? nodes_[node].replaces : graph.nodes[node].inputs[0];
  }
  for (; !views.empty(); views.pop_back()) {
    Node view = graph.nodes[views.back()];
    view.inputs[0] = node;
    node = static_cast<int>(graph.nodes.size());
    graph.nodes.push_back(std::move(view));
    graph.examples.push_back(share(*graph.examples[views.back()]));
  }
  return node;
}

void fail_stale(std::string_view op) {
  fail<TraceError>(op,
                   ": this array shares memory with another that was then written in place, as by "
                   "+=. Under fuse or grad, a write shows only through the array that was written. "
                   "Take the view after the write, or use x = x + y.");
}

}  // namespace serrate::detail
