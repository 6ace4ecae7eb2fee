// Rematerialization: recomputes a cheap value in each step that reads it, rather than storing it.
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "graph/passes/fuse.hpp"
#include "graph/primitives.hpp"

namespace serrate::detail {
namespace {

constexpr int kMaxRematerializedDepth = 4;

bool has_shape_of(const Graph& graph, int a, int b) {
  return graph.examples[a]->form != Form::scalar &&
         graph.examples[a]->shape == graph.examples[b]->shape;
}

// The inputs that a node reads and that are as large as it is.
SmallVector<int, 4> full_inputs(const Graph& graph, int node) {
  const Node& reader = graph.nodes[node];
  SmallVector<int, 4> found;
  for (int i = inputs_in_memory(*reader.op); i < std::ssize(reader.inputs); ++i) {
    if (i != reader.op->shape_only && has_shape_of(graph, reader.inputs[i], node)) {
      found.push_back(reader.inputs[i]);
    }
  }
  return found;
}

bool is_shallow_and_small(const Graph& graph, int node, int depth) {
  const Primitive* op = graph.nodes[node].op;
  if (depth == 0 || (op != &kBroadcastLike && op != &kElementwise && op != &kCast)) return false;
  return std::ranges::all_of(full_inputs(graph, node), [&](int input) {
    return is_shallow_and_small(graph, input, depth - 1);
  });
}

class Rematerializer {
 public:
  Rematerializer(const Graph& graph, const std::vector<Group>& groups)
      : graph_(graph), group_of_(graph.nodes.size(), -1) {
    for (int group = 0; group < std::ssize(groups); ++group) {
      for (const Member member : groups[group].members) group_of_[member.node] = group;
    }
    std::set<int> stored_anyway(graph.outputs.begin(), graph.outputs.end());
    for (int user = 0; user < std::ssize(graph.nodes); ++user) {
      if (group_of_[user] >= 0) note_reads(user, stored_anyway);
    }
    std::erase_if(to_copy_, [&](int node) { return stored_anyway.contains(node); });
  }

  bool has_work() const { return !to_copy_.empty(); }

  Graph run() && {
    result_.argument_count = graph_.argument_count;
    for (int user = 0; user < std::ssize(graph_.nodes); ++user) {
      const int group = group_of_[user];
      renamed_.push_back(append(user, group, [&](int input) {
        return group >= 0 && to_copy_.contains(input) && group_of_[input] != group;
      }));
    }
    for (const int output : graph_.outputs) result_.outputs.push_back(renamed_[output]);
    return std::move(result_);
  }

 private:
  void note_reads(int user, std::set<int>& stored_anyway) {
    const Node& node = graph_.nodes[user];
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const int input = node.inputs[i];
      if (i == node.op->shape_only || group_of_[input] == group_of_[user]) continue;
      if (graph_.nodes[input].op != &kGatherRows && !is_made_of_smaller(graph_, input)) continue;
      const bool could_share_step =
          is_fusible(node.op->role) && i >= inputs_in_memory(*node.op) &&
          (node.op->role == Role::reduction || has_shape_of(graph_, input, user));
      (could_share_step ? to_copy_ : stored_anyway).insert(input);
    }
  }

  // Adds a node to the result, after the group's copies of the inputs that `should_copy` selects.
  template <class Predicate>
  int append(int index, int group, Predicate should_copy) {
    Node node = graph_.nodes[index];
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      int& input = node.inputs[i];
      input =
          i != node.op->shape_only && should_copy(input) ? copy_of(input, group) : renamed_[input];
    }
    result_.nodes.push_back(std::move(node));
    result_.examples.push_back(graph_.examples[index]);
    return static_cast<int>(result_.nodes.size()) - 1;
  }

  int copy_of(int node, int group) {
    if (const auto made = copies_.find({node, group}); made != copies_.end()) return made->second;
    const auto full = full_inputs(graph_, node);
    const int copy =
        append(node, group, [&](int input) { return std::ranges::count(full, input) > 0; });
    result_.nodes[copy].is_rematerialized = true;
    return copies_[{node, group}] = copy;
  }

  const Graph& graph_;
  std::vector<int> group_of_;
  std::set<int> to_copy_;
  Graph result_;
  std::vector<int> renamed_;
  std::map<std::pair<int, int>, int> copies_;  // By node and group.
};

}  // namespace

bool is_made_of_smaller(const Graph& graph, int node) {
  return is_shallow_and_small(graph, node, kMaxRematerializedDepth);
}

bool rematerialize(Graph& graph, const std::vector<Group>& groups) {
  Rematerializer repeater(graph, groups);
  if (!repeater.has_work()) return false;
  graph = std::move(repeater).run();
  return true;
}

}  // namespace serrate::detail
