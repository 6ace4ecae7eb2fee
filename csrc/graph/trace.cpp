#include "graph/trace.hpp"

#include <atomic>
#include <utility>

#include "core/message.hpp"
#include "graph/tape.hpp"

namespace serrate::detail {
namespace {

thread_local Tracer* active_tracer = nullptr;
std::atomic<std::uint64_t> trace_count = 0;

[[noreturn]] void fail_escaped(std::string_view op) {
  fail<TraceError>(op,
                   ": this array was made while a fused function was traced, and has no values. "
                   "Return it from the function instead of keeping it.");
}

}  // namespace

std::int64_t size_at(const Value& value, int which) {
  if (which == kTotal) return value.segments->total;
  return which == kMaxLength ? value.segments->max_length : value.shape[which];
}

Inputs inputs_of(const Node& node, const std::vector<ValuePtr>& values) {
  Inputs inputs;
  for (const int input : node.inputs) inputs.push_back(values[input]);
  return inputs;
}

Tracer::Tracer()
    : id_(++trace_count),
      outer_(std::exchange(active_tracer, this)),
      hidden_tape_(std::exchange(Tape::innermost(), nullptr)) {}

Tracer::~Tracer() {
  active_tracer = outer_;
  Tape::innermost() = hidden_tape_;
}

Tracer* Tracer::active() { return active_tracer; }

ValuePtr Tracer::add(Node node, Value example) {
  example.buffer = nullptr;
  example.trace = id_;
  example.graph = graph_;
  example.node = static_cast<int>(graph_->nodes.size());
  graph_->nodes.push_back(std::move(node));
  graph_->examples.push_back(share(std::move(example)));
  return graph_->examples.back();
}

ValuePtr Tracer::argument(const Value& example) {
  ++graph_->argument_count;
  return add({}, example);
}

int Tracer::node_of(const ValuePtr& value) {
  if (value->trace == id_) return value->node;
  if (value->trace != 0) fail_escaped("fuse");
  const auto [entry, is_new] = constants_.try_emplace(value.get());
  if (is_new) entry->second = add({.constant = value}, *value)->node;
  return entry->second;
}

ValuePtr Tracer::record(const Call& call) {
  Node node{.op = &call.op, .attrs = call.attrs, .scope = scope};
  for (const ValuePtr& input : call.inputs) node.inputs.push_back(node_of(input));
  const Untraced untraced;  // Comparing segments runs ops.
  return add(std::move(node), call.op.infer(call));
}

void Tracer::guard(const ValuePtr& value, Guard guard) {
  std::vector<Guard>& guards = graph_->nodes[node_of(value)].guards;
  if (std::ranges::find(guards, guard.which, &Guard::which) == guards.end()) {
    guards.push_back(guard);
  }
}

const std::shared_ptr<Graph>& Tracer::finish(const std::vector<ValuePtr>& outputs) {
  for (const ValuePtr& output : outputs) graph_->outputs.push_back(node_of(output));
  return graph_;
}

Untraced::Untraced()
    : paused_(std::exchange(active_tracer, nullptr)),
      hidden_tape_(std::exchange(Tape::innermost(), nullptr)) {}

Untraced::~Untraced() {
  active_tracer = paused_;
  Tape::innermost() = hidden_tape_;
}

bool is_tracing() { return active_tracer != nullptr; }
bool is_recorded(const Value& value) { return is_tracing() || Tape::any_follows(value); }

std::shared_ptr<Graph> graph_of(const Value& value) {
  return value.trace != 0 ? value.graph.lock() : nullptr;
}

std::string exchange_scope(const std::string& name) {
  if (active_tracer == nullptr) return "";
  auto scope = name.empty() ? nullptr : std::make_shared<const std::string>(name);
  active_tracer->scope.swap(scope);
  return scope ? *scope : "";
}

std::int64_t read_size(const ValuePtr& value, int which) {
  const std::int64_t size = size_at(*value, which);
  if (size == kUnknown) {
    fail<TraceError>("fuse: a size of this array of shape ", format_shape(value->shape),
                     " depends on data, so it is not known while tracing. Compute with tensors "
                     "instead, such as lengths, or use where(condition, a, b).");
  }
  if (value->trace != 0 && active_tracer != nullptr) active_tracer->guard(value, {which, size});
  return size;
}

void check_real(std::string_view op, const Value& value) {
  if (value.trace == 0) return;
  if (active_tracer == nullptr) fail_escaped(op);
  fail<TraceError>(op,
                   ": the values of an array are not known while a fused function is traced. "
                   "To choose by value, use where(condition, a, b).");
}

}  // namespace serrate::detail
