#include "serrate/fuse.hpp"

#include <deque>
#include <mutex>

#include "core/message.hpp"
#include "graph/recipe.hpp"
#include "graph/trace.hpp"

namespace serrate {

using detail::RecipePtr;
using detail::Signature;
using detail::Values;

namespace {

constexpr std::size_t kMaxRecipes = 64;

Values values_of(const std::vector<Array>& arrays) {
  Values values;
  for (const Array& array : arrays) values.push_back(value_of(array));
  return values;
}

std::vector<Array> arrays_of(const Values& values) { return {values.begin(), values.end()}; }

}  // namespace

struct Fused::State {
  Function function;
  std::mutex mutex;
  std::deque<std::pair<Signature, RecipePtr>> recipes;  // Newest first.
  std::atomic<std::int64_t> hits = 0;
  std::atomic<std::int64_t> misses = 0;

  detail::Traceable traceable() const {
    return [this](const Values& arguments) { return values_of(function(arrays_of(arguments))); };
  }

  std::vector<RecipePtr> find(const Signature& signature) {
    const std::scoped_lock lock(mutex);
    std::vector<RecipePtr> found;
    for (const auto& [key, recipe] : recipes) {
      if (key == signature) found.push_back(recipe);
    }
    return found;
  }

  void add(const Signature& signature, const RecipePtr& recipe) {
    RecipePtr evicted;  // It may hold borrowed memory, whose deleter must not run under the lock.
    const std::scoped_lock lock(mutex);
    recipes.emplace_front(signature, recipe);
    if (recipes.size() > kMaxRecipes) {
      evicted = std::move(recipes.back().second);
      recipes.pop_back();
    }
  }
};

Fused::Fused(Function function) : state_(std::make_shared<State>()) {
  state_->function = std::move(function);
}

std::vector<Array> Fused::operator()(const std::vector<Array>& arguments) const {
  if (detail::is_tracing()) return state_->function(arguments);
  const Values values = values_of(arguments);
  Signature signature;
  detail::append_signature(signature, values);
  for (const RecipePtr& recipe : state_->find(signature)) {
    if (const auto results = detail::replay(*recipe, values)) {
      ++state_->hits;
      return arrays_of(*results);
    }
  }
  ++state_->misses;
  const RecipePtr recipe = detail::make_recipe(state_->traceable(), values);
  state_->add(signature, recipe);
  // The guards were read from these very arguments.
  return arrays_of(detail::replay(*recipe, values).value());  // NOLINT(*-unchecked-optional-access)
}

Plan Fused::explain(const std::vector<Array>& arguments) const {
  return detail::explain(state_->traceable(), values_of(arguments));
}

CacheInfo Fused::cache_info() const { return {state_->hits, state_->misses}; }

std::string to_string(const Kernel& kernel) {
  std::string ops;
  for (const std::string& op : kernel.ops) ops += (ops.empty() ? "" : ", ") + op;
  return detail::message("over ", kernel.over, ": ", ops, "\n   ends because ", kernel.stop);
}

std::string to_string(const Plan& plan) {
  const std::size_t count = plan.kernels.size();
  std::string text = detail::message(count, count == 1 ? " kernel" : " kernels");
  for (std::size_t i = 0; i < count; ++i) {
    text += detail::message('\n', i + 1, ". ", to_string(plan.kernels[i]));
  }
  return text;
}

}  // namespace serrate
