// The dispatcher: `apply` records a call under a trace or runs it eagerly, and notes it on any
// gradient tapes.
#include <map>

#include "graph/device_checks.hpp"
#include "graph/recipe.hpp"
#include "graph/tape.hpp"
#include "graph/trace.hpp"
#include "serrate/error.hpp"

namespace serrate::detail {

// An eager op is compiled and cached as a graph of one call, so eager and fused code run the same
// kernels.
RecipePtr eager_recipe(const Call& call) {
  constexpr std::size_t kMaxEagerRecipes = 2048;
  const auto before = [](const ArgumentKey& a, const ArgumentKey& b) {
    return std::ranges::lexicographical_compare(a, b);
  };
  // One per thread, so that a call takes no lock.
  thread_local std::map<ArgumentKey, RecipePtr, decltype(before)> recipes;

  ArgumentKey key = {reinterpret_cast<std::intptr_t>(&call.op), std::ssize(call.attrs.key())};
  for (const std::int64_t word : call.attrs.key()) key.push_back(word);
  append_argument_key(key, call.inputs);
  if (const auto found = recipes.find(key); found != recipes.end()) return found->second;

  RecipePtr recipe = make_recipe(
      [&call](const Values& inputs) {
        return Values{apply(call.op, {inputs.begin(), inputs.end()}, call.attrs)};
      },
      call.inputs);
  if (recipes.size() >= kMaxEagerRecipes) recipes.clear();
  return recipes[key] = std::move(recipe);
}

namespace {

ValuePtr run(const Call& call) try {
  const auto& [op, inputs, attrs] = call;
  for (const ValuePtr& input : inputs) check_real(label_of(op, attrs), *input);

  if (is_fusible(op.role) || (op.role == Role::composite && op.run == nullptr)) {
    // Composites read no sizes, so the recipe has no guards.
    return replay(*eager_recipe(call), inputs).value()[0];  // NOLINT(*-unchecked-optional-access)
  }
  DeviceChecks checks;
  for (const ValuePtr& input : inputs) checks.note_input(*input);
  Value result = op.infer(call);
  if (op.run != nullptr) op.run(call, result);
  ValuePtr shared = share(std::move(result));
  if (checks.any()) checks.finish({&shared, 1}, inputs);
  return shared;
} catch (MemoryError& error) {
  // For a fusible op, replay has already added the name.
  if (!is_fusible(call.op.role)) error.add_context(std::string(label_of(call.op, call.attrs)));
  throw;
}

// Hides the tapes, so that they record this op and not the ops that implement it.
ValuePtr run_untaped(const Call& call) {
  const Untraced untraced;
  return run(call);
}

}  // namespace

ValuePtr apply(const Primitive& op, const Inputs& inputs, const Attrs& attrs) {
  const Call call{op, inputs, attrs};
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const bool reads = i != op.shape_only && !op.stops_gradient;
    if (inputs[i]->claim.is_taken() && reads) check_thread(label_of(op, attrs), *inputs[i]);
  }
  Tracer* tracer = Tracer::active();
  if (tracer != nullptr && op.infer == nullptr) return value_of(op.expand(call));
  if (Tape::innermost() == nullptr) return tracer != nullptr ? tracer->record(call) : run(call);
  ValuePtr result = tracer != nullptr ? tracer->record(call) : run_untaped(call);
  Tape::note_on_all(call, result);
  return result;
}

}  // namespace serrate::detail
