// Most nodes of a deep model repeat an earlier node's op on inputs of the same shapes, and so have
// its spec. This finds the candidates, which replay confirms for far less than inference costs.
#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace serrate::detail {

// Earlier nodes that one resembled when it was recorded, or -1.
struct Resemblance {
  int lookalike = -1;  // The first whose value inference could not tell from this one's.
  int twin = -1;       // The first with the same op and attributes, on inputs that looked alike.
};

// Whether the values are equal but for which buffers they have. Tuples never are.
bool look_alike(const Value& a, const Value& b);

// An entry for each node, or none if the graph has no twins.
std::vector<Resemblance> find_twins(const Graph& graph);

}  // namespace serrate::detail
