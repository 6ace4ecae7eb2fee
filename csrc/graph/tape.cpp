// Records calls for the backward pass, and protects saved values from in-place writes.
#include "graph/tape.hpp"

#include <utility>

#include "core/message.hpp"
#include "graph/memory.hpp"
#include "graph/trace.hpp"

namespace serrate::detail {
namespace {

ValuePtr snapshot_of(const ValuePtr& value) {
  if (Tracer* tracer = Tracer::active()) return tracer->snapshot(value);
  return share(copied(*value));
}

// A version number that changes when the value is written, whether eagerly or under a trace.
std::uint64_t stamp_of(const Value& value) {
  Tracer* tracer = Tracer::active();
  const int node = tracer != nullptr ? tracer->find(value) : -1;
  const bool is_written = node >= 0 && tracer->graph().examples[node].get() != &value;
  return version_of(value) + (is_written ? static_cast<std::uint64_t>(node) << 40U : 0);
}

}  // namespace

Tape*& Tape::innermost() {
  thread_local Tape* tape = nullptr;
  return tape;
}

Tape::Started::Started(Tape& tape) : tape_(tape) {
  tape.outer_ = std::exchange(innermost(), &tape);
  for (const auto& [value, node] : tape.followed_) value->claim.take();
}

Tape::Started::~Started() {
  for (const auto& [value, node] : tape_.followed_) value->claim.release();
  innermost() = std::exchange(tape_.outer_, nullptr);
}

int Tape::add(Node node, const ValuePtr& value) {
  graph->nodes.push_back(std::move(node));
  graph->examples.push_back(value);
  stamps_.push_back(stamp_of(*value));
  return static_cast<int>(stamps_.size()) - 1;
}

int Tape::watch(const ValuePtr& value) { return followed_[value.get()] = add({}, value); }

void Tape::follow(const Value& value, int node) {
  if (followed_.insert_or_assign(&value, node).second) value.claim.take();
}

int Tape::find(const Value& value) const {
  const auto found = followed_.find(&value);
  return found != followed_.end() ? found->second : -1;
}

void Tape::check_current(std::string_view op, const Value& value) const {
  const auto found = current_.find(value.buffer.get());
  if (found != current_.end() && !found->second.contains(&value)) fail_stale(op);
}

void Tape::note_current(const ValuePtr& value) {
  const auto found = current_.find(value->buffer.get());
  if (found != current_.end() && found->second.insert(value.get()).second) held_.push_back(value);
}

bool Tape::has_changed(int node) const {
  const Value& value = *graph->examples.at(node);
  if (stamp_of(value) != stamps_[node]) return true;
  // If serrate wrote the buffer, the witness is out of date, and the stamp alone decides.
  const auto found = witnesses_.find(value.buffer.get());
  return found != witnesses_.end() && version_of(value) == 0 && found->second->has_changed();
}

void Tape::add_witness(const std::shared_ptr<const Witness>& witness) {
  for (Tape* tape = this; tape != nullptr; tape = tape->outer_) {
    tape->witnesses_[witness->borrowed().buffer.get()] = witness;
  }
}

void Tape::note(const Call& call, const ValuePtr& result) {
  if (!current_.empty()) note_current(result);
  if (call.op.stops_gradient) return;
  Node node = {.op = &call.op, .attrs = call.attrs};
  for (int i = 0; i < std::ssize(call.inputs); ++i) {
    const bool is_read = i != call.op.shape_only;
    if (is_read && !current_.empty()) check_current(label_of(call.op, call.attrs), call.input(i));
    node.inputs.push_back(is_read ? find(call.input(i)) : -1);
  }
  if (std::ranges::all_of(node.inputs, [](int input) { return input < 0; })) return;
  if (call.op.refuses_gradient) {
    fail<TraceError>(
        "grad: a module with a backward method closes over an array that a gradient is being taken "
        "through, and backward gives only the inputs' gradients. Pass that array as an input.");
  }
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] < 0) node.inputs[i] = add({.constant = call.inputs[i]}, call.inputs[i]);
  }
  const int added = add(std::move(node), result);
  if (is_float(result->dtype)) follow(*result, added);
}

bool Tape::any_follows(const Value& value) {
  for (const Tape* tape = innermost(); tape != nullptr; tape = tape->outer_) {
    if (tape->find(value) >= 0) return true;
  }
  return false;
}

void Tape::check_all_current(std::string_view op, const Value& value) {
  for (const Tape* tape = innermost(); tape != nullptr; tape = tape->outer_) {
    tape->check_current(op, value);
  }
}

void Tape::note_on_all(const Call& call, const ValuePtr& result) {
  // A rule may read any result of a tuple, so even its integers are saved.
  const bool is_of_tuple = !call.inputs.empty() && call.input(0).results != nullptr;
  if ((!is_float(result->dtype) && !is_of_tuple) || result->form == Form::segments) return;
  for (Tape* tape = innermost(); tape != nullptr; tape = tape->outer_) tape->note(call, result);
}

std::vector<int> Tape::take_nodes_in(const void* memory) {
  for (; indexed_count_ < std::ssize(stamps_); ++indexed_count_) {
    const Value& value = *graph->examples[indexed_count_];
    if (value.form != Form::scalar) nodes_in_memory_[memory_id(value)].push_back(indexed_count_);
  }
  auto found = nodes_in_memory_.extract(memory);
  return found ? std::move(found.mapped()) : std::vector<int>();
}

void Tape::before_write(const ValuePtr& target, const Value& source) {
  if (innermost() == nullptr) return;
  const void* memory = memory_id(*target);
  std::unordered_map<ValuePtr, ValuePtr> snapshots;
  for (Tape* tape = innermost(); tape != nullptr; tape = tape->outer_) {
    for (const int node : tape->take_nodes_in(memory)) {
      if (tape->has_changed(node)) continue;  // It is too late, and the backward pass will say so.
      ValuePtr& saved = tape->graph->examples[node];
      ValuePtr& snapshot = snapshots[saved];
      if (!snapshot) snapshot = snapshot_of(saved);
      tape->held_.push_back(std::exchange(saved, snapshot));
      if (tape->graph->nodes[node].constant) tape->graph->nodes[node].constant = snapshot;
      tape->stamps_[node] = 0;
    }
  }
  for (Tape* tape = innermost(); tape != nullptr; tape = tape->outer_) {
    bool carries_gradient = tape->find(source) >= 0;
    for (const auto& [saved, snapshot] : snapshots) {
      const int node = tape->find(*saved);
      if (node < 0) continue;
      carries_gradient = true;
      tape->follow(*tape->held_.emplace_back(snapshot), node);
    }
    // A trace finds stale views itself.
    if (is_tracing() || !(carries_gradient || tape->current_.contains(target->buffer.get()))) {
      continue;
    }
    tape->current_[target->buffer.get()].clear();
    tape->note_current(target);
  }
}

void Tape::follow_as(const ValuePtr& value, const Value& source) {
  for (Tape* tape = innermost(); tape != nullptr; tape = tape->outer_) {
    tape->note_current(value);
    if (const int node = tape->find(source); node >= 0) {
      tape->follow(*tape->held_.emplace_back(value), node);
    }
  }
}

}  // namespace serrate::detail
