#include "ops/attention/trace_formula.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "core/message.hpp"
#include "graph/trace.hpp"
#include "ops/adjoints.hpp"
#include "ops/attention/primitives.hpp"
#include "ops/index_math.hpp"
#include "serrate/math.hpp"

namespace serrate::detail {
namespace {

template <class... Reason>
[[noreturn]] void refuse_score(const Reason&... reason) {
  fail<TraceError>(kAttentionName, ": score ", reason...,
                   ". It works on one pair at a time, with elementwise ops and lookups such as "
                   "table[h, i - j].");
}

void check_one_element(const Value& value) {
  if (std::ranges::all_of(value.shape, [](std::int64_t size) { return size == 1; })) return;
  refuse_score("gives each pair an array of shape ", format_shape(value.shape));
}

// Splits a recorded graph into the nodes that vary from pair to pair, which make the Formula, and
// the others. It may record more nodes, so its tracer must still be active.
class FormulaSplitter {
 public:
  explicit FormulaSplitter(Graph& graph) : graph_(graph), varies_(graph.argument_count, true) {
    for (int node = 0; node < graph.argument_count; ++node) terms_[node] = add({}, node);
  }

  // The Formula's node for one of the graph's.
  int term(int node) {
    if (const auto found = terms_.find(node); found != terms_.end()) return found->second;
    check_one_element(example(node));
    const int made = varies(node) ? varying_term(node) : operand(squeezed_after(node, 0));
    return terms_[node] = made;
  }

  bool varies(int node) {
    while (std::ssize(varies_) <= node) {
      const auto& inputs = graph_.nodes[varies_.size()].inputs;
      varies_.push_back(std::ranges::any_of(inputs, [this](int each) { return varies_[each]; }));
    }
    return varies_[node];
  }

  Formula draft;
  std::vector<ValuePtr> examples;  // For each of the draft's nodes.
  std::vector<int> operands;       // Nodes of the graph.

 private:
  // A row of a table that does not vary, such as table[h], which later indices may narrow down.
  struct TableRow {
    int table;
    int id;
    int leading;  // How many axes of the table the id numbers.
  };

  const Value& example(int node) const { return *graph_.examples[node]; }
  Array array(int node) const { return Array(graph_.examples[node]); }

  int add(Node made, int node) {
    draft.nodes.push_back(std::move(made));
    examples.push_back(graph_.examples[node]);
    return static_cast<int>(examples.size()) - 1;
  }

  int operand(int node) {
    operands.push_back(node);
    return add({}, node);
  }

  // Removing the axes makes each replay check that their sizes are still 1.
  int squeezed_after(int node, int kept) const {
    const AxisSet axes = axes_between(kept, example(node).rank());
    return axes == 0 ? node : value_of(remove_axes(array(node), axes))->node;
  }

  int varying_term(int index) {
    const Node node = graph_.nodes[index];
    const Primitive& op = *node.op;
    if (op.refuses_gradient) refuse_score("cannot call a module that has a backward method");
    if (passes_on(op)) return term(node.inputs[0]);
    if (op.name == "gather") {
      const TableRow row = row_at(index);
      const int table = operand(squeezed_after(row.table, row.leading));
      return add({.op = &kLookup, .inputs = {table, term(row.id)}}, index);
    }
    if (op.name == "size") {
      const TableRow row = row_at(node.inputs[0]);
      const Array like = blank_axes(array(row.table), row.leading, example(row.table).rank());
      return term(apply(op, {value_of(like)}, node.attrs)->node);
    }
    if (op.role != Role::pointwise && !op.stops_gradient) refuse_op(node);
    Node made = {.op = &op, .attrs = node.attrs};
    for (const int input : node.inputs) {
      // All that varies has the score's shape.
      made.inputs.push_back(std::ssize(made.inputs) == op.shape_only ? 0 : term(input));
    }
    return add(std::move(made), index);
  }

  static bool passes_on(const Primitive& op) {
    const bool is_marker = is_view(op.role) && op.expand != nullptr;
    return op.role == Role::relabel || (is_marker && !op.stops_gradient && !op.refuses_gradient);
  }

  [[noreturn]] static void refuse_op(const Node& node) {
    refuse_score("cannot apply ", label_of(*node.op, node.attrs),
                 " to what depends on s, h, i or j");
  }

  TableRow row_at(int index) {
    const int rank = example(index).rank();
    while (graph_.nodes[index].op != nullptr && passes_on(*graph_.nodes[index].op)) {
      index = graph_.nodes[index].inputs[0];
    }
    const Node node = graph_.nodes[index];
    if (node.op == nullptr || node.op->name != "gather") {
      refuse_score("can index only a tensor that it closes over");
    }
    const int source = node.inputs[0];
    const int id = node.inputs[1];
    check_one_element(example(id));
    const int trailing = example(index).rank() - example(id).rank();
    if (trailing > 0 && rank != trailing) refuse_score("cannot add axes to a row of a table");
    const int leading = example(source).rank() - trailing;
    if (!varies(source)) return {source, id, leading};

    const TableRow outer = row_at(source);
    const Array size =
        size_along(array(outer.table), first_axes(leading) << static_cast<unsigned>(outer.leading));
    const Array joined =
        where(minimum(array(outer.id), array(id)) < 0, kBadId, array(outer.id) * size + array(id));
    return {outer.table, value_of(joined)->node, outer.leading + leading};
  }

  Graph& graph_;
  std::vector<bool> varies_;
  std::map<int, int> terms_;
};

Pair pair_of_stand_ins(Tracer& tracer, const Value& q, bool has_seed) {
  const auto argument = [&](DType dtype) {
    return Array(tracer.argument(spec({}, dtype, q.device)));
  };
  return {.score = argument(compute_type(q.dtype)),
          .head = argument(DType::int32),
          .query = argument(DType::int32),
          .key = argument(DType::int32),
          .seed = has_seed ? std::optional(argument(DType::uint64)) : std::nullopt};
}

// Calls the ops that do not vary. Gives the value of each such node.
std::vector<ValuePtr> hoist(const Graph& graph, FormulaSplitter& splitter) {
  std::vector<ValuePtr> values(graph.nodes.size());
  for (int i = 0; i < std::ssize(values); ++i) {
    const Node& node = graph.nodes[i];
    if (splitter.varies(i)) continue;
    values[i] = node.constant ? node.constant
                              : detail::apply(*node.op, inputs_of(node, values), node.attrs);
    if (node.is_guard && is_tracing()) Tracer::active()->guard(*values[i]);
  }
  return values;
}

}  // namespace

const Formula& trace_formula(const std::function<PairResults(const Pair&)>& function,
                             const Value& q, const ValuePtr& seeds, Inputs& inputs) {
  std::optional<Tracer> tracer(std::in_place, Tracer::Captures::stand_ins);
  const PairResults results = function(pair_of_stand_ins(*tracer, q, seeds != nullptr));
  tracer->check_borrowed();
  for (const Write write : tracer->aliases().writes()) {
    if (!tracer->graph().nodes[tracer->aliases().origin(write.target)].constant) continue;
    refuse_score("cannot write to an array that it closes over");
  }
  const std::shared_ptr<Graph> graph = tracer->finish({});
  FormulaSplitter splitter(*graph);
  const auto term_of = [&](const std::optional<Array>& result) {
    return result ? splitter.term(tracer->find(*value_of(*result))) : -1;
  };
  splitter.draft.score = term_of(results.score);
  splitter.draft.slope = term_of(results.slope);
  splitter.draft.dropout = term_of(results.dropout);
  tracer.reset();

  const std::vector<ValuePtr> hoisted = hoist(*graph, splitter);
  if (seeds) inputs.push_back(seeds);
  for (const int node : splitter.operands) inputs.push_back(hoisted[node]);
  return interned(std::move(splitter.draft), splitter.examples);
}

Array as_score(const Array& returned, const Array& score) {
  if (returned.dtype() == DType::boolean) {
    fail<TypeError>(kAttentionName,
                    ": score must return a number, got bool. To hide keys, return "
                    "where(is_seen, s, -inf).");
  }
  check_one_element(*value_of(returned));
  const AxisSet axes = first_axes(returned.ndim());
  const Array single = axes == 0 ? returned : remove_axes(returned, axes);
  return broadcast_like(converted(single, score.dtype()), score);
}

}  // namespace serrate::detail
