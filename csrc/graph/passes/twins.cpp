#include "graph/passes/twins.hpp"

#include <map>
#include <tuple>

namespace serrate::detail {
namespace {

using Words = std::vector<std::int64_t>;

// Only a guess, so it leaves out what seldom differs.
Words appearance_of(const Value& value, bool is_computed) {
  Words words = {is_computed ? 1 : 0,
                 value.offset,
                 static_cast<int>(value.form),
                 static_cast<int>(value.dtype),
                 static_cast<std::int64_t>(value.bits),
                 reinterpret_cast<std::intptr_t>(value.segments.get())};
  words.insert(words.end(), value.shape.begin(), value.shape.end());
  words.insert(words.end(), value.strides.begin(), value.strides.end());
  return words;
}

// A data-dependent node has segments of its own, and only an opaque one makes a tuple anew.
bool can_be_twin(const Node& node, const Value& example) {
  return node.op != nullptr && !node.op->data_dependent &&
         (!example.results || node.op->role == Role::opaque);
}

}  // namespace

bool look_alike(const Value& a, const Value& b) {
  const auto fields = [](const Value& x) {
    return std::tie(x.form, x.dtype, x.access, x.untyped, x.device, x.offset, x.segments, x.bits,
                    x.integral, x.shape, x.strides);
  };
  return !a.results && !b.results && !a.buffer == !b.buffer && fields(a) == fields(b);
}

std::vector<Resemblance> find_twins(const Graph& graph) {
  std::vector<Resemblance> found(graph.nodes.size());
  std::map<Words, int> by_appearance;
  std::map<Words, int> by_call;
  bool has_twins = false;
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    const auto earlier = [i](std::map<Words, int>& seen, Words key) {
      const auto [first, is_new] = seen.try_emplace(std::move(key), i);
      return is_new ? -1 : first->second;
    };
    const Node& node = graph.nodes[i];
    const Value& example = *graph.examples[i];
    if (!example.results) {
      found[i].lookalike = earlier(by_appearance, appearance_of(example, node.op != nullptr));
    }
    if (!can_be_twin(node, example)) continue;
    Words call = {reinterpret_cast<std::intptr_t>(node.op), std::ssize(node.attrs.key())};
    call.insert(call.end(), node.attrs.key().begin(), node.attrs.key().end());
    for (const int input : node.inputs) {
      call.push_back(found[input].lookalike >= 0 ? found[input].lookalike : input);
    }
    found[i].twin = earlier(by_call, std::move(call));
    if (example.results) found[i].lookalike = found[i].twin;
    has_twins = has_twins || found[i].twin >= 0;
  }
  if (!has_twins) found.clear();
  return found;
}

}  // namespace serrate::detail
