#include "graph/results.hpp"

#include <utility>

namespace serrate::detail {

constexpr Primitive kResult{
    .name = "result",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          return call.input(0).results->at(call.attrs.as<ResultAttrs>().index);
        },
};

Value tuple_value(std::vector<Value> results) {
  Value tuple = spec_like(results[0], results[0].dtype);
  tuple.results = std::make_shared<const std::vector<Value>>(std::move(results));
  return tuple;
}

Inputs apply_for_results(const Primitive& op, const Inputs& inputs, const Attrs& attrs) {
  const ValuePtr tuple = detail::apply(op, inputs, attrs);
  Inputs results;
  for (int index = 0; index < std::ssize(*tuple->results); ++index) {
    results.push_back(apply(kResult, {tuple}, ResultAttrs{index}));
  }
  return results;
}

std::vector<int> results_worth_saving(const Graph& graph) {
  const std::vector<bool> computed = computed_nodes(graph);
  std::vector<int> saved;
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    if (graph.nodes[i].op != &kResult) continue;
    const int tuple = graph.nodes[i].inputs[0];
    if (computed[tuple] && graph.nodes[tuple].op->is_worth_saving) saved.push_back(i);
  }
  return saved;
}

}  // namespace serrate::detail
