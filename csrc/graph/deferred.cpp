// Evaluates a deferred stand-in op by op (see deferred.hpp).
#include "graph/deferred.hpp"

#include "graph/trace.hpp"

namespace serrate::detail {
namespace {

// The recorded graph, stored as a deferred stand-in's buffer so that it lives exactly as long.
struct Deferred final : Buffer {
  std::vector<Node> nodes;
  std::vector<std::uint64_t> versions;  // Of the constants' buffers, to detect later writes.
};

std::uint64_t version_of_constant(const Node& node) {
  return node.constant ? version_of(*node.constant) : 0;
}

Value& mutated(const Value& stand_in) { return const_cast<Value&>(stand_in); }

}  // namespace

void defer(std::vector<Node> nodes, std::span<const Escaped> escaped) {
  const auto deferred = std::make_shared<Deferred>();
  for (const Node& node : nodes) deferred->versions.push_back(version_of_constant(node));
  deferred->nodes = std::move(nodes);
  for (const auto& [stand_in, node] : escaped) {
    if (node < 0) continue;
    mutated(*stand_in).buffer = deferred;
    mutated(*stand_in).node = node;
  }
}

bool compute_deferred(const Value& stand_in) {
  if (stand_in.trace == 0 || !stand_in.buffer) return false;
  const auto deferred = std::static_pointer_cast<const Deferred>(stand_in.buffer);
  const std::vector<Node>& nodes = deferred->nodes;
  std::vector<int> last_use(stand_in.node + 1, -1);
  last_use.back() = stand_in.node + 1;
  for (int i = stand_in.node; i >= 0; --i) {
    if (last_use[i] < 0) continue;
    if (version_of_constant(nodes[i]) != deferred->versions[i]) return false;
    for (const int input : nodes[i].inputs) last_use[input] = std::max(last_use[input], i);
  }
  const Untraced untraced;
  std::vector<ValuePtr> values(last_use.size());
  for (int i = 0; i <= stand_in.node; ++i) {
    if (last_use[i] < 0) continue;
    const Node& node = nodes[i];
    values[i] =
        node.constant ? node.constant : apply(*node.op, inputs_of(node, values), node.attrs);
    for (const int input : node.inputs) {
      if (last_use[input] == i) values[input] = nullptr;
    }
  }
  become(stand_in, *values.back());
  return true;
}

void become(const Value& stand_in, const Value& real) { mutated(stand_in) = real; }

}  // namespace serrate::detail
