#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace serrate::detail {

// How a node's shape relates to the domain of its group.
enum class Extent : std::uint8_t {
  full,      // It is the domain.
  kept,      // The reduced axes have size 1.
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
  std::string stop;            // Why the first user outside is not in it.
};

// The extent at which a member reads its inputs.
Extent reading_extent(const Graph& graph, Member member);

// Groups the computed nodes of a lowered graph, in the order that they run.
std::vector<Group> fuse_nodes(const Graph& graph);

// Gives a group its own copy of what it reads from another, where that costs less than storing it:
// gathered rows, and what is made of smaller values. If it made any, the groups are outdated.
bool rematerialize(Graph& graph, const std::vector<Group>& groups);

}  // namespace serrate::detail
