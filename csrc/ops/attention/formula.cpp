#include "ops/attention/formula.hpp"

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "core/message.hpp"
#include "graph/memory.hpp"
#include "ops/attention/primitives.hpp"
#include "ops/indexing/gather.hpp"
#include "program/operand_budget.hpp"

namespace serrate::detail {
namespace {

// Two Formulas are equal exactly if these are. It holds no address.
std::string formula_key(const Formula& formula, const std::vector<ValuePtr>& examples) {
  std::string key;
  const auto add = [&key](std::int64_t word) {
    key.append(reinterpret_cast<const char*>(&word), sizeof word);
  };
  for (const int result : {formula.score, formula.slope, formula.dropout}) add(result);
  for (int i = 0; i < std::ssize(formula.nodes); ++i) {
    const Node& node = formula.nodes[i];
    add(static_cast<int>(examples[i]->dtype) | static_cast<int>(examples[i]->form) << 8 |
        std::ssize(node.inputs) << 16 | std::ssize(node.attrs.key()) << 32);
    for (const int input : node.inputs) add(input);
    for (const std::int64_t word : node.attrs.key()) add(word);
    key.append(node.op != nullptr ? node.op->name : "").push_back(';');
  }
  return key;
}

void emit_formula(Formula& formula, const std::vector<ValuePtr>& examples) {
  ProgramBuilder builder;
  std::vector<Term> terms;
  std::vector<int> sources;
  int source_count = 0;
  for (const Node& node : formula.nodes) {
    const Value& example = *examples[terms.size()];
    SmallVector<Term, 4> operands;
    for (const int input : node.inputs) operands.push_back(terms[input]);
    sources.push_back(node.op == nullptr ? source_count++ : -1);
    if (node.op == nullptr) {  // Nothing uses the load of a table, so the builder drops it.
      terms.push_back(example.form == Form::scalar
                          ? builder.scalar(sources.back(), example.dtype)
                          : builder.load(sources.back(), example.dtype, Level::row));
    } else if (node.op == &kLookup) {
      terms.push_back(builder.lookup(sources[node.inputs[0]], example.dtype, operands[1]));
    } else if (is_view(node.op->role)) {
      terms.push_back(operands[0]);
    } else {
      const Inputs inputs = inputs_of(node, examples);
      terms.push_back(node.op->emit({*node.op, inputs, node.attrs}, builder, operands));
    }
  }
  for (const int result : {formula.score, formula.slope, formula.dropout}) {
    if (result >= 0) builder.store(terms[result], Level::row);
  }
  ProgramBuilder::Result built = builder.finish();
  formula.program = std::move(built.program);
  formula.input_sources = std::move(built.input_tags);
  formula.scalar_sources = std::move(built.scalar_tags);
}

void check_formula_fits(const Program& program) {
  OperandBudget budget(std::ssize(program.stores), program.checks);
  for (std::size_t i = 0; i < program.inputs.size(); ++i) budget.add_input();
  if (budget.fits() && std::ssize(program.scalars) <= kMaxScalars) return;
  fail<ValueError>(kAttentionName, ": the score is too large for a kernel, which takes at most ",
                   kMaxOperands - 4, " arrays and ", kMaxScalars, " numbers. With its slope and ",
                   "dropout it has ", program.inputs.size(), " and ", program.scalars.size(),
                   ". Put some of them in one table.");
}

}  // namespace

const Formula& interned(Formula draft, const std::vector<ValuePtr>& examples) {
  // One table for each thread would give equal calls different attributes, and so other traces.
  static std::mutex mutex;
  static auto& formulas = *new std::unordered_map<std::string, Formula>();
  std::string key = formula_key(draft, examples);
  const std::scoped_lock lock(mutex);
  if (const auto found = formulas.find(key); found != formulas.end()) return found->second;
  emit_formula(draft, examples);
  check_formula_fits(*draft.program);
  draft.digest = static_cast<std::int64_t>(std::hash<std::string>{}(key));
  return formulas.emplace(std::move(key), std::move(draft)).first->second;
}

PairResults evaluate(const Formula& formula, const Pair& pair, std::span<const ValuePtr> operands) {
  std::vector<ValuePtr> values = {value_of(pair.score), value_of(pair.head), value_of(pair.query),
                                  value_of(pair.key)};
  if (pair.seed) values.push_back(value_of(*pair.seed));
  std::size_t next = pair.seed ? 1 : 0;
  for (const Node& node : std::span(formula.nodes).subspan(values.size())) {
    const Inputs inputs = inputs_of(node, values);
    if (node.op == nullptr) {
      values.push_back(operands[next++]);
    } else if (node.op == &kLookup) {  // A gather has a gradient.
      values.push_back(
          value_of(gather(Array(inputs[0]), Array(inputs[1]), inputs[0]->rank(), Coverage::any)));
    } else {
      values.push_back(detail::apply(*node.op, inputs, node.attrs));
    }
  }
  const auto result = [&values](int node) {
    return node >= 0 ? std::optional(Array(values[node])) : std::nullopt;
  };
  return {result(formula.score), result(formula.slope), result(formula.dropout)};
}

BoundFormula::BoundFormula(const Formula* formula, std::span<const ValuePtr> operands)
    : formula_(formula) {
  if (formula == nullptr) return;
  for (const int source : formula->input_sources) {
    const int operand = source - Formula::kPairArguments;
    if (operand < 0) {
      inputs_.push_back({.source = static_cast<ScoreSource>(source)});
      continue;
    }
    const Value tensor = contiguous(flat(*operands[operand]));
    tables_.push_back(tensor.buffer);
    const bool is_seeds = operand == 0 && formula->dropout >= 0;
    inputs_.push_back({.memory = tensor.memory(), .segment_stride = is_seeds ? 1 : 0});
  }
  for (const int source : formula->scalar_sources) {
    scalars_.push_back(operands[source - Formula::kPairArguments]->bits);
  }
}

ScoreProgram BoundFormula::program() const {
  if (formula_ == nullptr) return {};
  int stores = 0;
  const auto store_of = [&stores](int node) { return node >= 0 ? stores++ : -1; };
  return {.program = formula_->program.get(),
          .inputs = inputs_,
          .scalars = scalars_,
          .score = store_of(formula_->score),
          .slope = store_of(formula_->slope),
          .dropout = store_of(formula_->dropout)};
}

}  // namespace serrate::detail
