// The cache of a fused function: one Trace for each distinct graph that its calls have recorded.
#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <string>
#include <unordered_map>

#include "graph/recipe.hpp"

namespace serrate::detail {

// The compiled form of one recorded graph, shared by all calls that record it. It keeps no array
// alive.
struct Trace {
  // How a call uses the memory of one input. The numbers are indices of recorded nodes, or -1.
  struct InputUse {
    int last_read = -1;
    int first_write = -1;
    bool escapes = false;  // Whether an output is a view of it.
  };

  // The graph as recorded, for differentiation. Its outputs are the node of each of the call's
  // outputs, or -1 if a write through another array made it stale, and then the source of each
  // write.
  Graph graph;
  // Returns the call's outputs, and then the target and the source of each write.
  RecipePtr recipe;
  // The results that a backward pass should not compute again (see Primitive::is_worth_saving), and
  // a recipe that returns them last. Only a call that is differentiated runs it.
  std::vector<int> saved;
  RecipePtr saving_recipe;
  std::vector<InputUse> uses;
  int output_count = 0;
  int write_count = 0;

  // For each of the graph's outputs, whether a gradient flows from it to one of these inputs.
  std::vector<bool> outputs_reaching(const std::vector<bool>& inputs) const;
};

using TracePtr = std::shared_ptr<const Trace>;

// The traces of one function. Past its limit, it drops the least recently used.
class TraceCache {
 public:
  TracePtr find(const std::string& key);
  void add(std::string key, TracePtr trace);

  std::atomic<std::int64_t> hits = 0;
  std::atomic<std::int64_t> misses = 0;

 private:
  using Entries = std::list<std::pair<std::string, TracePtr>>;

  std::mutex mutex_;
  Entries entries_;  // The most recently used first.
  std::unordered_map<std::string_view, Entries::iterator> by_key_;
};

}  // namespace serrate::detail
