// Keeps a half-precision reduction's result in float32 for the ops that read it.
//
// A Program computes half types as float32, but rounds what it stores for a later step. So each
// value derived from such a reduction gets a float32 copy, its twin, and fusible ops read that. The
// half value becomes a cast of the twin, and is computed only if it is returned, cast explicitly,
// or read by an unfusible op. An op that broadcasts the value ends the chain, since its result is
// large.
#include <algorithm>
#include <utility>

#include "graph/graph.hpp"
#include "graph/primitives.hpp"

namespace serrate::detail {
namespace {

// The attributes of the same cast or elementwise op, with float32 in place of a half type.
template <class T>
T without_half(const Attrs& attrs) {
  T wide = attrs.as<T>();
  if (is_half(wide.dtype)) wide.dtype = DType::float32;
  return wide;
}

bool is_cast(const Node& node, CastRounding rounding) {
  return node.op == &kCast && node.attrs.as<CastAttrs>().rounding == rounding;
}

bool needs_rounded_inputs(const Node& node) {
  return is_cast(node, CastRounding::both) ||
         (node.op == &kElementwise && node.attrs.as<ElementwiseAttrs>().op == Op::nextafter);
}

class Widener {
 public:
  explicit Widener(const Graph& graph)
      : graph_(graph), has_twin_(graph.nodes.size()), twins_(graph.nodes.size(), -1) {}

  Graph run() && {
    result_.argument_count = graph_.argument_count;
    for (int node = 0; node < std::ssize(graph_.nodes); ++node) renamed_.push_back(visit(node));
    for (const int output : graph_.outputs) result_.outputs.push_back(renamed_[output]);
    return std::move(result_);
  }

 private:
  DType dtype(int node) const { return graph_.examples[node]->dtype; }

  bool reads_twin(const Node& node, int input) const {
    return input != node.op->shape_only && has_twin_[node.inputs[input]];
  }

  int visit(int index) {
    const Node& node = graph_.nodes[index];
    if (node.op == nullptr || node.inputs.empty()) return append(copy_of(index), index);
    if (is_cast(node, CastRounding::deferred)) {
      has_twin_[index] = true;
      twins_[index] = renamed_[node.inputs[0]];
    } else if (is_view(node.op->role)) {
      has_twin_[index] = reads_twin(node, 0) && dtype(index) == dtype(node.inputs[0]);
    } else if (is_fusible(node.op->role) && !needs_rounded_inputs(node)) {
      for (int i = 0; i < std::ssize(node.inputs); ++i) {
        if (reads_twin(node, i)) return widen(index);
      }
    }
    return append(copy_of(index), index);
  }

  int widen(int index) {
    const Node& node = graph_.nodes[index];
    Node wide = copy_of(index);
    bool broadcasts = node.op->role == Role::pointwise && inputs_in_memory(*node.op) == 0;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (!reads_twin(node, i)) continue;
      wide.inputs[i] = twin_of(node.inputs[i]);
      if (graph_.examples[node.inputs[i]]->shape == graph_.examples[index]->shape) {
        broadcasts = false;
      }
    }
    if (node.op == &kElementwise) wide.attrs = without_half<ElementwiseAttrs>(node.attrs);
    if (node.op == &kCast) wide.attrs = without_half<CastAttrs>(node.attrs);
    if (!is_half(dtype(index))) return append(std::move(wide), index);

    twins_[index] = append_twin(std::move(wide), index);
    has_twin_[index] = !broadcasts;
    return append({.op = &kCast,
                   .attrs = CastAttrs{dtype(index), CastRounding::deferred},
                   .inputs = {twins_[index]},
                   .scope = node.scope},
                  index);
  }

  // A view's twin is made only once something reads it.
  int twin_of(int index) {
    if (twins_[index] < 0) {
      Node view = copy_of(index);
      view.inputs[0] = twin_of(graph_.nodes[index].inputs[0]);
      twins_[index] = append_twin(std::move(view), index);
    }
    return twins_[index];
  }

  Node copy_of(int index) const {
    Node node = graph_.nodes[index];
    for (int& input : node.inputs) input = renamed_[input];
    return node;
  }

  int append(Node node, int original) {
    result_.nodes.push_back(std::move(node));
    result_.examples.push_back(graph_.examples[original]);
    return static_cast<int>(result_.nodes.size()) - 1;
  }

  int append_twin(Node node, int original) {
    const int index = append(std::move(node), original);
    Value example = *graph_.examples[original];
    example.dtype = DType::float32;
    result_.examples[index] = share(std::move(example));
    return index;
  }

  const Graph& graph_;
  // These three are indexed by node of `graph_`. The last two hold nodes of `result_`.
  std::vector<bool> has_twin_;
  std::vector<int> twins_;
  std::vector<int> renamed_;
  Graph result_;
};

}  // namespace

Graph defer_rounding(Graph graph) {
  const auto defers = [](const Node& node) { return is_cast(node, CastRounding::deferred); };
  return std::ranges::any_of(graph.nodes, defers) ? Widener(graph).run() : std::move(graph);
}

}  // namespace serrate::detail
