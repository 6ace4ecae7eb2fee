// The Tracer, and the thread-local state that says whether ops are recorded.
#include "graph/trace.hpp"

#include <atomic>
#include <utility>

#include "core/message.hpp"
#include "core/scalar.hpp"
#include "graph/deferred.hpp"
#include "graph/memory.hpp"
#include "graph/tape.hpp"

namespace serrate::detail {
namespace {

thread_local Tracer* active_tracer = nullptr;
thread_local int untraced_depth = 0;
std::atomic<std::uint64_t> trace_count = 0;

struct HasSizeAttrs {
  int which;  // As for size_at.
  SERRATE_ATTRS(which)
};

// (x, size), HasSizeAttrs. The size is an input, not an attribute, so that calls with other sizes
// share the graph.
constexpr Primitive kHasSize{
    .name = "guard",
    .role = Role::view,
    .infer =
        [](const Call& call) {
          const std::int64_t size = size_at(call.input(0), call.attrs.as<HasSizeAttrs>().which);
          return verdict(!differ(size, static_cast<std::int64_t>(call.input(1).bits)));
        },
    .shape_only = 0,
};

constexpr Primitive kSnapshot{
    .name = "alias",
    .role = Role::view,
    .infer = [](const Call& call) { return call.input(0); },
    .expand = [](const Call& call) { return Array(call.inputs[0]); },
};

[[noreturn]] void fail_unknown(std::string_view op) {
  fail<TraceError>(op,
                   ": the values of an array are not known while a fused function is traced. "
                   "To choose by value, use where(condition, a, b).");
}

// Computes a stand-in left over from an earlier trace, or throws if that is impossible.
void make_real(std::string_view op, const Value& stand_in) {
  if (compute_deferred(stand_in)) return;
  fail<TraceError>(op,
                   ": this array has no values. It belongs to the trace of another thread, to "
                   "`trace`, or to a fused call that raised and whose inputs have changed since.");
}

}  // namespace

std::int64_t size_at(const Value& value, int which) {
  if (which == kTotal) return value.segments->total;
  return which == kMaxLength ? value.segments->max_length : value.shape[which];
}

Value verdict(bool holds) { return spec({holds ? 1 : 0}, DType::boolean, {}); }

Inputs inputs_of(const Node& node, const std::vector<ValuePtr>& values) {
  Inputs inputs;
  for (const int input : node.inputs) inputs.push_back(values[input]);
  return inputs;
}

Tracer::Tracer(Captures captures)
    : id_(++trace_count),
      captures_(captures),
      outer_(std::exchange(active_tracer, this)),
      hidden_tape_(std::exchange(Tape::innermost(), nullptr)) {}

Tracer::~Tracer() {
  active_tracer = outer_;
  Tape::innermost() = hidden_tape_;
  for (const ValuePtr& value : claimed_) value->claim.release();
}

Tracer* Tracer::active() { return active_tracer; }

ValuePtr Tracer::add(Node node, Value example) {
  aliases_.add(node);
  example.buffer = nullptr;
  example.trace = id_;
  example.graph = graph_;
  example.node = static_cast<int>(graph_->nodes.size());
  graph_->nodes.push_back(std::move(node));
  return graph_->examples.emplace_back(share(std::move(example)));
}

ValuePtr Tracer::argument(const Value& example) {
  ++graph_->argument_count;
  return add({}, example);
}

void Tracer::conceal(const ValuePtr& value) {
  node_of(value);
  concealed_count_ = static_cast<int>(graph_->nodes.size());
}

bool Tracer::is_argument(const Value& value) const {
  const auto arguments = std::span(graph_->examples).first(concealed_count_);
  return std::ranges::find(arguments, &value, &ValuePtr::get) != arguments.end();
}

int Tracer::find(const Value& value) const {
  const bool is_own = value.trace == id_;
  if (is_own && aliases_.writes().empty()) return value.node;
  const auto found = nodes_.find(&value);
  return found != nodes_.end() ? found->second : is_own ? value.node : -1;
}

int Tracer::node_of(const ValuePtr& value) {
  if (const int node = find(*value); node >= 0) return node;
  if (captures_ == Captures::real_values) {
    if (value->trace != 0) make_real("fuse", *value);
    if (outer_ != nullptr && untraced_depth == 0) outer_->read("fuse", *value);
  }
  aliases_.add({});
  graph_->nodes.push_back({.constant = value});
  graph_->examples.push_back(value);
  return nodes_[value.get()] = static_cast<int>(graph_->nodes.size()) - 1;
}

ValuePtr Tracer::record(const Call& call) {
  Node node{.op = &call.op, .attrs = call.attrs, .scope = scope};
  for (const ValuePtr& input : call.inputs) node.inputs.push_back(node_of(input));
  const Untraced untraced;  // Comparing segments runs ops.
  return add(std::move(node), call.op.infer(call));
}

void Tracer::guard(const Value& verdict) { graph_->nodes[verdict.node].is_guard = true; }

void Tracer::guard_size(const ValuePtr& value, int which) {
  const std::pair wanted(node_of(value), which);
  if (std::exchange(last_guarded_, wanted) == wanted) return;
  const ValuePtr size = scalar_value("fuse", size_at(*value, which), DType::int64);
  guard(*record({kHasSize, {value, size}, HasSizeAttrs{which}}));
}

void Tracer::write(const ValuePtr& target, const ValuePtr& source) {
  aliases_.write({node_of(target), source->node});
  nodes_[target.get()] = source->node;
  if (target->trace == 0) claimed_.emplace_back(target)->claim.take();
}

ValuePtr Tracer::snapshot(const ValuePtr& value) {
  ValuePtr result = record({kSnapshot, {value}, {}});
  aliases_.separate_last();
  return result;
}

void Tracer::check_borrowed() const {
  for (const auto& witness : witnesses_) {
    if (find(witness->borrowed()) < 0 || !witness->has_changed()) continue;
    fail<TraceError>("fuse: the function changed another library's array of shape ",
                     format_shape(witness->borrowed().shape),
                     " after giving it to an op, and ops run only once the function has returned. "
                     "Give them a copy, or change the array outside.");
  }
}

void Tracer::read(std::string_view op, const Value& value) {
  if (value.trace == id_) fail_unknown(op);
  if (captures_ == Captures::stand_ins && outer_ != nullptr) outer_->read(op, value);
  if (value.trace != 0) make_real(op, value);
  if (const int node = find(value); node >= 0 && node < concealed_count_) fail_unknown(op);
  for (const Write write : aliases_.writes()) {
    const ValuePtr& written = graph_->nodes[aliases_.origin(write.target)].constant;
    if (written && value.buffer && MemoryRange(*written).overlaps(MemoryRange(value)))
      fail_unknown(op);
  }
  has_read_elements_ = true;
}

const std::shared_ptr<Graph>& Tracer::finish(const std::vector<ValuePtr>& outputs) {
  for (const ValuePtr& output : outputs) {
    graph_->outputs.push_back(node_of(output));
    if (aliases_.is_stale(graph_->outputs.back())) fail_stale("trace");
  }
  return graph_;
}

Untraced::Untraced()
    : paused_(std::exchange(active_tracer, nullptr)),
      hidden_tape_(std::exchange(Tape::innermost(), nullptr)) {
  ++untraced_depth;
}

Untraced::~Untraced() {
  --untraced_depth;
  active_tracer = paused_;
  Tape::innermost() = hidden_tape_;
}

bool is_tracing() { return active_tracer != nullptr; }
bool is_recorded(const Value& value) {
  return is_tracing() || (value.claim.is_taken() && untraced_depth == 0);
}

std::shared_ptr<Graph> graph_of(const Value& value) {
  return value.trace != 0 ? value.graph.lock() : nullptr;
}

const void* memory_id(const Value& value) {
  const int node = active_tracer != nullptr ? active_tracer->find(value) : -1;
  if (node < 0) return value.buffer.get();
  const Value& base = *active_tracer->graph().examples[active_tracer->aliases().base(node)];
  return base.buffer ? static_cast<const void*>(base.buffer.get()) : &base;
}

std::string exchange_scope(const std::string& name) {
  if (active_tracer == nullptr) return "";
  auto scope = name.empty() ? nullptr : std::make_shared<const std::string>(name);
  active_tracer->scope.swap(scope);
  return scope ? *scope : "";
}

void note_borrowed(const ValuePtr& value) {
  Tracer* tracer = active_tracer;
  Tape* tape = tracer != nullptr ? tracer->hidden_tape_ : Tape::innermost();
  if (value->device != Device{} || (tracer == nullptr && tape == nullptr)) return;
  const auto witness = std::make_shared<const Witness>(value);
  if (tracer != nullptr) tracer->witnesses_.push_back(witness);
  if (tracer != nullptr && tracer->captures_ == Tracer::Captures::stand_ins &&
      tracer->outer_ != nullptr) {
    tracer->outer_->witnesses_.push_back(witness);
  }
  if (tape != nullptr) tape->add_witness(witness);
}

std::int64_t read_size(const ValuePtr& value, int which) {
  if (size_at(*value, which) == kUnknown && !compute_deferred(*value)) {
    fail<TraceError>("fuse: a size of this array of shape ", format_shape(value->shape),
                     " depends on data, so it is not known while tracing. Compute with tensors "
                     "instead, such as lengths, or use where(condition, a, b).");
  }
  if (active_tracer != nullptr) active_tracer->guard_size(value, which);
  return size_at(*value, which);
}

void check_real(std::string_view op, const Value& value) {
  if (active_tracer != nullptr) return active_tracer->read(op, value);
  if (value.trace != 0) make_real(op, value);
}

void check_exportable(std::string_view op, const Value& value) {
  check_real(op, value);
  if (!value.claim.is_taken()) return;
  fail<TraceError>(op,
                   ": a gradient is being taken through this array, and would be lost outside "
                   "serrate. Use serrate's own functions, or pass stop_gradient(x) or x.numpy() "
                   "if a constant is meant.");
}

void check_thread(std::string_view op, const Value& value) {
  if (!value.claim.is_taken() || untraced_depth > 0) return;
  if (value.claim.thread.load() == std::this_thread::get_id()) return;
  fail<TraceError>(op,
                   ": another thread is taking a gradient through this array, or writing to it in "
                   "a fused function, and would miss this use. Do the work in that thread, or pass "
                   "stop_gradient(x) if a constant is meant.");
}

}  // namespace serrate::detail
