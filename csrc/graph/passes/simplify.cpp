// Small passes and analyses: common subexpression elimination, masking of sizes that happen to be
// 1, and liveness.
#include <map>
#include <numeric>
#include <vector>

#include "graph/graph.hpp"
#include "graph/segments.hpp"
#include "graph/trace.hpp"

namespace serrate::detail {
namespace {

// The key under which duplicate nodes are found. Empty for a node that is never merged.
std::vector<std::int64_t> identity_of(const Node& node) {
  if (node.op == nullptr) {
    // Floats that happen to be equal stay apart, or another value of one would change the Program
    // and compile a new kernel.
    if (!node.constant || !node.constant->integral) return {};
    return {0, static_cast<int>(node.constant->dtype),
            static_cast<std::int64_t>(node.constant->bits)};
  }
  std::vector<std::int64_t> identity = {reinterpret_cast<std::intptr_t>(node.op),
                                        std::ssize(node.attrs.key())};
  identity.insert(identity.end(), node.attrs.key().begin(), node.attrs.key().end());
  identity.insert(identity.end(), node.inputs.begin(), node.inputs.end());
  return identity;
}

// The nodes whose memory the caller gets. Two of them must not become one, or a write to one
// result would show in another.
std::vector<bool> escaping_nodes(const Graph& graph) {
  std::vector<bool> escapes(graph.nodes.size());
  for (const int output : graph.outputs) escapes[output] = true;
  for (auto i = std::ssize(graph.nodes) - 1; i >= 0; --i) {
    const Node& node = graph.nodes[i];
    if (escapes[i] && node.op != nullptr && !is_fusible(node.op->role) && !node.inputs.empty()) {
      escapes[node.inputs[0]] = true;
    }
  }
  return escapes;
}

}  // namespace

void eliminate_common_subexpressions(Graph& graph) {
  std::vector<bool> escapes = escaping_nodes(graph);
  std::vector<int> first_copy(graph.nodes.size());
  std::iota(first_copy.begin(), first_copy.end(), 0);
  std::map<std::vector<std::int64_t>, int> seen;
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    for (int& input : graph.nodes[i].inputs) input = first_copy[input];
    std::vector<std::int64_t> identity = identity_of(graph.nodes[i]);
    if (identity.empty()) continue;
    const int first = seen.try_emplace(std::move(identity), i).first->second;
    if (escapes[i] && escapes[first]) continue;
    escapes[first] = escapes[first] || escapes[i];
    first_copy[i] = first;
  }
  for (int& output : graph.outputs) output = first_copy[output];
}

Graph mask_unit_batch_sizes(Graph graph) {
  const auto hidden = [](std::int64_t size) { return size == 1 ? kUnknown : size; };
  const Untraced untraced;  // Comparing segments runs ops.
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    const Node& node = graph.nodes[i];
    Value example = *graph.examples[i];
    if (node.op != nullptr) {
      example = node.op->infer({*node.op, inputs_of(node, graph.examples), node.attrs});
    } else if (i < graph.argument_count && example.segments) {
      example.shape[0] = hidden(example.shape[0]);
      example.segments = example.segments.transformed([&hidden](const SegmentTablePtr& table) {
        return unknown_segment_table(table->device, hidden(table->count), hidden(table->total),
                                     hidden(table->max_length));
      });
    }
    graph.examples[i] = share(std::move(example));
  }
  return graph;
}

std::vector<bool> live_nodes(const Graph& graph) {
  std::vector<bool> live(graph.nodes.size());
  for (const int output : graph.outputs) live[output] = true;
  for (auto i = std::ssize(graph.nodes) - 1; i >= 0; --i) {
    if (!live[i]) continue;
    for (const int input : graph.nodes[i].inputs) live[input] = true;
  }
  return live;
}

std::vector<bool> computed_nodes(const Graph& graph) {
  const std::vector<bool> live = live_nodes(graph);
  std::vector<bool> computed(graph.nodes.size());
  for (const int output : graph.outputs) computed[output] = true;
  for (auto i = std::ssize(graph.nodes) - 1; i >= 0; --i) {
    const Node& node = graph.nodes[i];
    if (node.op == nullptr) continue;
    if (live[i] && node.op->data_dependent) computed[i] = true;
    for (int k = 0; computed[i] && k < std::ssize(node.inputs); ++k) {
      if (k != node.op->shape_only) computed[node.inputs[k]] = true;
    }
  }
  return computed;
}

}  // namespace serrate::detail
