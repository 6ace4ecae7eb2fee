// The LRU cache of traces, and the test of which outputs depend on which inputs.
#include "graph/trace_cache.hpp"

namespace serrate::detail {
namespace {

constexpr std::size_t kMaxTraces = 128;

}  // namespace

std::vector<bool> Trace::outputs_reaching(const std::vector<bool>& inputs) const {
  std::vector<bool> reaches = inputs;
  for (const Node& node : std::span(graph.nodes).subspan(inputs.size())) {
    bool any = false;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      any = any || (i != node.op->shape_only && reaches[node.inputs[i]]);
    }
    reaches.push_back(any && !node.op->stops_gradient &&
                      is_float(graph.examples[reaches.size()]->dtype));
  }
  std::vector<bool> outputs;
  outputs.reserve(graph.outputs.size());
  for (const int output : graph.outputs) outputs.push_back(reaches.at(output));
  return outputs;
}

TracePtr TraceCache::find(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->second;
}

void TraceCache::add(std::string key, TracePtr trace) {
  const std::scoped_lock lock(mutex_);
  if (by_key_.contains(key)) return;  // Another thread was first.
  entries_.emplace_front(std::move(key), std::move(trace));
  by_key_[entries_.front().first] = entries_.begin();
  if (entries_.size() > kMaxTraces) {
    by_key_.erase(entries_.back().first);
    entries_.pop_back();
  }
}

}  // namespace serrate::detail
