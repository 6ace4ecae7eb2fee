// The graph IR, and the passes that run on it before fusion.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "graph/primitive.hpp"

namespace serrate::detail {

// The `which` of size_at is an axis, or one of these sizes of a batch.
inline constexpr int kTotal = -1;
inline constexpr int kMaxLength = -2;

std::int64_t size_at(const Value& value, int which);

// A guard is a primitive that tests its inputs' sizes. Its result is a verdict: a spec of size 1
// for true and 0 for false, so that shape inference alone evaluates it.
Value verdict(bool holds);
inline bool is_true(const Value& verdict) { return verdict.shape[0] == 1; }

// One call of a primitive. Nodes hold no sizes, so a graph serves any batch: replay infers them.
struct Node {
  const Primitive* op = nullptr;  // Null for an argument or a constant.
  Attrs attrs;
  SmallVector<int, 4> inputs;  // Earlier nodes.
  ValuePtr constant;
  std::shared_ptr<const std::string> scope;  // Where it was recorded, for error messages.
  bool is_guard = false;  // Whether the trace is valid only while this node's verdict is true.
  // Whether it is a duplicate, made so that one step can recompute the value.
  bool is_rematerialized = false;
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

// Expands each composite into primitives. The composite's node stays, unused, so that replay still
// checks its inputs and names it in errors.
Graph lower(const Graph& graph);
// Gives the users of a half-precision reduction its float32 result, even through memory.
Graph defer_rounding(Graph graph);
// Redirects the users of each duplicate node to its first occurrence.
void eliminate_common_subexpressions(Graph& graph);
// Replaces a batch's count, total or longest length with kUnknown in the examples, where it happens
// to be 1. A size of 1 broadcasts, so the fuser would otherwise make merges that are valid for no
// other batch.
Graph mask_unit_batch_sizes(Graph graph);
// Which nodes the outputs depend on.
std::vector<bool> live_nodes(const Graph& graph);
// Which live nodes must run: those whose elements are read, or whose shape depends on data.
std::vector<bool> computed_nodes(const Graph& graph);

}  // namespace serrate::detail
