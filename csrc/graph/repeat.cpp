#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "graph/group.hpp"
#include "graph/primitives.hpp"

namespace serrate::detail {
namespace {

std::vector<int> group_of_each(const Graph& graph, const std::vector<Group>& groups) {
  std::vector<int> group_of(graph.nodes.size(), -1);
  for (int group = 0; group < std::ssize(groups); ++group) {
    for (const Member member : groups[group].members) group_of[member.node] = group;
  }
  return group_of;
}

// The cheap nodes that are stored only because several groups read them.
std::set<int> worth_repeating(const Graph& graph, const std::vector<int>& group_of) {
  std::map<int, std::set<int>> readers;
  std::set<int> needed_in_memory(graph.outputs.begin(), graph.outputs.end());
  for (int user = 0; user < std::ssize(graph.nodes); ++user) {
    const Node& node = graph.nodes[user];
    for (int i = 0; group_of[user] >= 0 && i < std::ssize(node.inputs); ++i) {
      const int input = node.inputs[i];
      const Primitive* op = graph.nodes[input].op;
      if (i == node.op->shape_only || (op != &kBroadcastLike && op != &kGatherRows)) continue;
      readers[input].insert(group_of[user]);
      if (!is_fusible(node.op->role) || i < inputs_in_memory(*node.op)) {
        needed_in_memory.insert(input);
      }
    }
  }
  std::set<int> found;
  for (const auto& [node, groups] : readers) {
    if (groups.size() > 1 && !needed_in_memory.contains(node)) found.insert(node);
  }
  return found;
}

}  // namespace

bool repeat_cheap_nodes(Graph& graph, const std::vector<Group>& groups) {
  const std::vector<int> group_of = group_of_each(graph, groups);
  const std::set<int> repeated = worth_repeating(graph, group_of);
  if (repeated.empty()) return false;

  Graph result{.argument_count = graph.argument_count};
  const auto append = [&result](Node node, ValuePtr example) {
    result.nodes.push_back(std::move(node));
    result.examples.push_back(std::move(example));
    return static_cast<int>(result.nodes.size()) - 1;
  };
  std::vector<int> renamed;
  std::map<std::pair<int, int>, int> copies;  // By node and group.
  for (int user = 0; user < std::ssize(graph.nodes); ++user) {
    Node node = graph.nodes[user];
    for (int& input : node.inputs) {
      const bool copied = repeated.contains(input) && group_of[user] >= 0;
      if (!copied) {
        input = renamed[input];
        continue;
      }
      const auto [copy, is_new] = copies.try_emplace({input, group_of[user]});
      if (is_new) copy->second = append(result.nodes[renamed[input]], graph.examples[input]);
      input = copy->second;
    }
    renamed.push_back(append(std::move(node), graph.examples[user]));
  }
  for (const int output : graph.outputs) result.outputs.push_back(renamed[output]);
  graph = std::move(result);
  return true;
}

}  // namespace serrate::detail
