// Lazy evaluation for the stand-ins that outlive a fused call which raised.
//
// A function may store a value, such as a model's state, and then raise. That value must not be
// lost, but most surviving stand-ins are held only by the traceback. So each is computed when it is
// first read.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.hpp"

namespace serrate::detail {

// A stand-in that user code still holds after the trace, and the node that computes it.
struct Escaped {
  ValuePtr stand_in;
  int node;
};

// Attaches the recorded nodes to each stand-in, to compute it later. Every node without an op must
// be a constant.
void defer(std::vector<Node> nodes, std::span<const Escaped> escaped);
// Makes a stand-in real, if it was deferred and nothing that it is made from has been written
// since.
bool compute_deferred(const Value& stand_in);

// Turns a stand-in into `real` for all who hold it.
void become(const Value& stand_in, const Value& real);

}  // namespace serrate::detail
