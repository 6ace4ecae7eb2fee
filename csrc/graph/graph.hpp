#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "graph/primitive.hpp"

namespace serrate::detail {

// Which size of a value is meant: an axis, or one of these.
inline constexpr int kTotal = -1;
inline constexpr int kMaxLength = -2;

std::int64_t size_at(const Value& value, int which);

// The result of a primitive that only tests its inputs' sizes, and its reading.
Value verdict(bool holds);
inline bool is_true(const Value& verdict) { return verdict.shape[0] == 1; }

// Nodes hold no sizes: replay infers them again.
struct Node {
  const Primitive* op = nullptr;  // Null for an argument or a constant.
  Attrs attrs;
  SmallVector<int, 4> inputs;  // Earlier nodes.
  ValuePtr constant;
  std::shared_ptr<const std::string> scope;  // Where it was recorded, for error messages.
  bool is_guard = false;  // Whether it gives a `verdict`, without which the trace does not hold.
  bool is_rematerialized = false;  // Whether it is a copy, made for one step to compute.
};

struct Graph {
  std::vector<Node> nodes;  // The arguments come first.
  int argument_count = 0;
  std::vector<int> outputs;
  // Each node's spec when it was recorded. They guide fusion, and are dropped after it.
  std::vector<ValuePtr> examples;
};

Inputs inputs_of(const Node& node, const std::vector<ValuePtr>& values);

// Whether a node only broadcasts smaller values and combines them, so that computing it reads far
// less memory than loading it would.
bool is_made_of_smaller(const Graph& graph, int node);

// The passes, in the order they run.

// Writes each composite in primitives. Its own node stays, unused, so that replay still checks its
// inputs and names it in errors.
Graph lower(const Graph& graph);
// Gives the users of a half-precision reduction its float32 result, even through memory.
Graph defer_rounding(Graph graph);
// Points users of a repeated node at its first copy.
void eliminate_common_subexpressions(Graph& graph);
// Makes a batch's count, total or longest length unknown in the examples, if it is 1. A size of 1
// broadcasts, so it would suggest merges that hold for no other batch.
Graph mask_unit_batch_sizes(Graph graph);
// Which nodes the outputs depend on.
std::vector<bool> live_nodes(const Graph& graph);
// Which of those must run, because more than their shape is needed or that depends on data.
std::vector<bool> computed_nodes(const Graph& graph);

}  // namespace serrate::detail
