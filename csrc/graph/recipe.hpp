// A Recipe is a compiled graph, like an XLA executable: a list of steps, each one fused launch. It
// holds no sizes, so it serves any batch.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "graph/passes/fuse.hpp"
#include "graph/passes/twins.hpp"
#include "serrate/fuse.hpp"

namespace serrate::detail {

// An input of a step's Program: the node that is loaded, and a member that reads it.
struct Load {
  int node;
  int reader;
  Extent extent;
  bool is_gather_source = false;  // Whether the reader is a lookup or a gather from it.
  int ids = -1;                   // The node of the ids, for a gather of rows.

  bool is_looked_up() const { return is_gather_source && ids < 0; }
};

// A scalar of a Program: the value of a node, or else one word of its StridedAxes.
struct StridedScalar {
  int node;
  int word = -1;
};

struct Step {
  Group group;
  ProgramPtr program;  // Null for an unfusible node.
  std::vector<Load> loads;
  std::vector<int> scalars;
  // The same Program with lookups that read strided sources. Null if it has none, or no room.
  ProgramPtr strided_program;
  std::vector<StridedScalar> strided_scalars;
  std::vector<int> last_uses;  // Nodes whose memory can go once this step has run.
  std::vector<Step> parts;     // One for each of the group's.
};

// A traced function, ready to run on any arguments with the ArgumentKey that it was traced on.
struct Recipe {
  Graph graph;
  std::vector<Step> steps;
  std::vector<Resemblance> resemblances;  // From `find_twins`.
};

using RecipePtr = std::shared_ptr<const Recipe>;
using Values = std::vector<ValuePtr>;
using Traceable = std::function<Values(const Values&)>;

// What a trace depends on besides its guards: each argument's form, dtype, device and rank, and
// which of its dense sizes are 1.
using ArgumentKey = SmallVector<std::int64_t, 16>;
void append_argument_key(ArgumentKey& argument_key, std::span<const ValuePtr> arguments);

// Traces a function. The graph has its ops as they were called, before any pass.
std::shared_ptr<Graph> record(const Traceable& function, std::span<const ValuePtr> arguments);
// Lowers, simplifies and fuses.
RecipePtr make_recipe(const Graph& recorded);
RecipePtr make_recipe(const Traceable& function, std::span<const ValuePtr> arguments);
// The recipe of a graph of one call, from this thread's cache.
RecipePtr eager_recipe(const Call& call);
Plan explain(const Graph& recorded);

// Called between steps, as to check for Ctrl-C. It may throw, which abandons the run.
using Checkpoint = std::function<void()>;

// Runs a recipe. If a guard fails, it returns nothing and has launched nothing.
std::optional<Values> replay(const Recipe& recipe, std::span<const ValuePtr> arguments,
                             const Checkpoint& between_steps = {});

}  // namespace serrate::detail
