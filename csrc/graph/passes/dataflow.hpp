// The edges of a graph as fusion sees them: who reads each node, and what must run before it.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.hpp"

namespace serrate::detail {

// The inputs whose elements a node reads.
SmallVector<int, 4> data_inputs_of(const Node& node);

class Dataflow {
 public:
  explicit Dataflow(const Graph& graph);

  bool is_live(int node) const { return live_[node]; }
  bool is_computed(int node) const { return computed_[node]; }
  bool is_output(int node) const { return is_output_[node]; }
  // The computed nodes that take it as any input, in graph order.
  std::span<const int> users(int node) const { return users_[node]; }
  // A node depends on the inputs whose elements it reads. For an input that gives only a shape, it
  // depends just on the nodes that compute that shape's data-dependent sizes.
  std::span<const int> dependencies(int node) const { return dependencies_[node]; }
  std::span<const int> dependents(int node) const { return dependents_[node]; }

 private:
  std::vector<bool> live_;
  std::vector<bool> computed_;
  std::vector<bool> is_output_;
  std::vector<std::vector<int>> users_;
  std::vector<std::vector<int>> dependencies_;
  std::vector<std::vector<int>> dependents_;
};

}  // namespace serrate::detail
