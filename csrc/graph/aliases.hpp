// Alias analysis for a trace, which turns in-place writes into plain data flow (functionalization).
//
// After `x += y`, later ops on `x` read the node of the sum, called the write's source. So the
// graph has no side effects, and fuses like any other. Memory is written after the whole graph has
// run, and only if the user can still see it. Other views of the written memory become stale, and
// reading one raises TraceError.
#pragma once

#include <string_view>
#include <vector>

#include "graph/graph.hpp"

namespace serrate::detail {

struct Write {
  int target;
  int source;
};

class Aliases {
 public:
  // Call it for each node of the graph in turn.
  void add(const Node& node);
  // Treats the node added last as owning its memory, even if its op is a view.
  void separate_last();

  // The node whose memory this one is a view of, or itself.
  int base(int node) const { return nodes_[node].base; }
  // Like `base`, but also follows writes back: the node whose memory the user sees this one in.
  int origin(int node) const { return nodes_[node].origin; }
  bool is_stale(int node) const { return nodes_[base(node)].is_overwritten; }
  // The last node that reads an origin's contents from before any write, or -1.
  int last_reader(int origin) const { return nodes_[origin].last_reader; }

  // `source` is new memory, with no views yet.
  void write(Write write);
  const std::vector<Write>& writes() const { return writes_; }

  // Reapplies the chain of views that made `node` to its origin, adding nodes to the graph as
  // needed.
  int in_origin(Graph& graph, int node) const;

 private:
  struct NodeMemory {
    int base;
    int origin;
    int replaces = -1;  // The target, if this is the source of a write.
    int last_reader = -1;
    bool is_overwritten = false;
  };

  std::vector<NodeMemory> nodes_;
  std::vector<Write> writes_;
};

[[noreturn]] void fail_stale(std::string_view op);

}  // namespace serrate::detail
