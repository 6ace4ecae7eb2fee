// The fusion pass, which partitions a graph into groups that each become one step, and the two
// passes that refine that: rematerialization and epilogue fusion.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace serrate::detail {

inline constexpr std::size_t kMaxMembers = 128;  // Bounds the time that a GPU compiler takes.

// How a node's shape relates to its group's domain: the iteration space of the fused kernel.
enum class Extent : std::uint8_t {
  full,      // It is the domain.
  keepdims,  // The reduced axes have size 1.
  squeezed,  // The reduced axes are gone.
};

Dims shape_at(Extent extent, const Dims& domain, AxisSet axes);

struct Member {
  int node;
  Extent extent = Extent::full;
};

// Nodes that run as one step. They cover one domain, and reduce it along one set of axes.
struct Group {
  std::vector<Member> members;  // In graph order.
  int domain = -1;              // A node with the domain's shape; -1 for one unfusible node.
  std::optional<AxisSet> axes;
  std::vector<Member> stored;  // The members that something outside needs.
  std::string stop;            // Why fusion ends here, for `explain`.

  // The member that is a matrix product, if the others are its epilogue. Then `parts` has the same
  // members as ordinary groups, in the order that they would run.
  int product = -1;
  std::vector<Group> parts;
};

// The extent at which a member reads its inputs.
Extent reading_extent(const Graph& graph, Member member);

// Groups the computed nodes of a lowered graph, in the order that they run.
std::vector<Group> fuse_nodes(const Graph& graph);

// Duplicates nodes into the groups that read them, where recomputing is cheaper than a store and a
// load: gathered rows, and broadcasts of smaller values. Returns whether the graph changed, in
// which case it must be fused again.
bool rematerialize(Graph& graph, const std::vector<Group>& groups);

// Moves work from the groups that read a matrix product into that product's epilogue.
std::vector<Group> fuse_epilogues(const Graph& graph, std::vector<Group> groups);

}  // namespace serrate::detail
