#include "graph/tape.hpp"

#include <utility>

namespace serrate::detail {
namespace {

std::uint64_t version_of(const Value& value) {
  return value.buffer ? value.buffer->version.load() : 0;
}

}  // namespace

Tape*& Tape::innermost() {
  thread_local Tape* tape = nullptr;
  return tape;
}

Tape::Started::Started(Tape& tape) : tape_(tape) {
  tape.outer_ = std::exchange(innermost(), &tape);
}

Tape::Started::~Started() { innermost() = std::exchange(tape_.outer_, nullptr); }

int Tape::add(Node node, const ValuePtr& value) {
  graph->nodes.push_back(std::move(node));
  graph->examples.push_back(value);
  versions_.push_back(version_of(*value));
  return static_cast<int>(versions_.size()) - 1;
}

int Tape::watch(const ValuePtr& value) { return followed_[value.get()] = add({}, value); }

int Tape::find(const Value& value) const {
  const auto found = followed_.find(&value);
  return found != followed_.end() ? found->second : -1;
}

bool Tape::has_changed(int node) const {
  return version_of(*graph->examples.at(node)) != versions_[node];
}

void Tape::note(const Call& call, const ValuePtr& result) {
  Node node = {.op = &call.op, .attrs = call.attrs};
  for (int i = 0; i < std::ssize(call.inputs); ++i) {
    node.inputs.push_back(i == call.op.shape_only ? -1 : find(call.input(i)));
  }
  if (std::ranges::all_of(node.inputs, [](int input) { return input < 0; })) return;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] < 0) node.inputs[i] = add({.constant = call.inputs[i]}, call.inputs[i]);
  }
  followed_[result.get()] = add(std::move(node), result);
}

bool Tape::any_follows(const Value& value) {
  for (const Tape* tape = innermost(); tape != nullptr; tape = tape->outer_) {
    if (tape->find(value) >= 0) return true;
  }
  return false;
}

void Tape::note_on_all(const Call& call, const ValuePtr& result) {
  if (!is_float(result->dtype) || result->form == Form::segments || call.op.stops_gradient) return;
  for (Tape* tape = innermost(); tape != nullptr; tape = tape->outer_) tape->note(call, result);
}

}  // namespace serrate::detail
