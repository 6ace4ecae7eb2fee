#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "graph/passes/fuse.hpp"
#include "serrate/fuse.hpp"

namespace serrate::detail {

// An input of a step's Program: the node that is loaded, and a member that reads it.
struct Load {
  int node;
  int reader;
  Extent extent;
  bool is_table = false;  // Whether the reader is a lookup or a gather from it.
  int ids = -1;           // A gather's.
};

struct Step {
  Group group;
  ProgramPtr program;  // Null for an unfusible node.
  std::vector<Load> loads;
  std::vector<int> scalars;
  std::vector<int> last_uses;  // Nodes whose memory can go once this step has run.
};

// A traced function, ready to run on any arguments with the signature it was traced on.
struct Recipe {
  Graph graph;
  std::vector<Step> steps;
};

using RecipePtr = std::shared_ptr<const Recipe>;
using Values = std::vector<ValuePtr>;
using Traceable = std::function<Values(const Values&)>;

// What a trace depends on besides its guards: each argument's form, dtype, device and rank, and
// which of its dense sizes are 1.
using Signature = SmallVector<std::int64_t, 16>;
void append_trace_key(Signature& signature, std::span<const ValuePtr> arguments);

// The function's ops as it called them.
std::shared_ptr<Graph> record(const Traceable& function, std::span<const ValuePtr> arguments);
// Lowers, simplifies and fuses.
RecipePtr make_recipe(const Graph& recorded);
RecipePtr make_recipe(const Traceable& function, std::span<const ValuePtr> arguments);
Plan explain(const Graph& recorded);

// It may throw, which abandons the run.
using Checkpoint = std::function<void()>;

// Nothing, and nothing has run, if a guard fails.
std::optional<Values> replay(const Recipe& recipe, std::span<const ValuePtr> arguments,
                             const Checkpoint& between_steps = {});

}  // namespace serrate::detail
