// Primitives with several results.
//
// Such a primitive is opaque, and gives a tuple: a spec like its first result, which holds them
// all. Only the `result` nodes that come right after it read the tuple, one for each result in
// order. So every other part of the graph sees nodes of one array, each with its own memory.
#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace serrate::detail {

struct ResultAttrs {
  int index;
  SERRATE_ATTRS(index)
};

// (tuple), ResultAttrs.
extern const Primitive kResult;

// What `infer` returns, given the results' specs, and what `run` leaves, given their values.
Value tuple_value(std::vector<Value> results);

// `apply` for a primitive that gives a tuple.
Inputs apply_for_results(const Primitive& op, const Inputs& inputs, const Attrs& attrs = {});

// The nodes of all results of each live call that `is_worth_saving`.
std::vector<int> results_worth_saving(const Graph& graph);

}  // namespace serrate::detail
