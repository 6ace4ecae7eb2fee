// The public C++ class Fused, and the text form of its plans.
#include "serrate/fuse.hpp"

#include "core/message.hpp"
#include "graph/trace.hpp"
#include "graph/traced_call.hpp"

namespace serrate {
namespace {

detail::Values values_of(const std::vector<Array>& arrays) {
  detail::Values values;
  for (const Array& array : arrays) values.push_back(value_of(array));
  return values;
}

}  // namespace

struct Fused::State {
  Function function;
  detail::TraceCache cache;
};

Fused::Fused(Function function) : state_(std::make_shared<State>()) {
  state_->function = std::move(function);
}

std::vector<Array> Fused::operator()(const std::vector<Array>& arguments) const {
  if (detail::is_tracing()) return state_->function(arguments);
  std::vector<Array> results;
  detail::TracedCall call([&] { results = state_->function(arguments); }, values_of(arguments));
  call.find_trace(state_->cache);
  call.run();
  call.deliver();
  return results;
}

Plan Fused::explain(const std::vector<Array>& arguments) const {
  std::vector<Array> results;
  return detail::TracedCall([&] { results = state_->function(arguments); }, values_of(arguments))
      .explain();
}

CacheInfo Fused::cache_info() const { return {state_->cache.hits, state_->cache.misses}; }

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
