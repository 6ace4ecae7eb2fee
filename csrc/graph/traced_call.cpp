// The stages of a fused call: record, choose the outputs, find or compile the trace, run, deliver.
#include "graph/traced_call.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/caller.hpp"
#include "core/message.hpp"
#include "graph/memory.hpp"
#include "graph/results.hpp"
#include "graph/tape.hpp"
#include "graph/trace.hpp"
#include "graph/writes.hpp"
#include "program/engine.hpp"

namespace serrate::detail {

TracedCall::TracedCall(const std::function<void()>& function, std::span<const ValuePtr> arguments) {
  Tracer tracer;
  try {
    for (const ValuePtr& argument : arguments) tracer.conceal(argument);
    function();
    tracer.check_borrowed();
  } catch (...) {
    collect_escaped(tracer);
    recorded_ = std::move(tracer.graph());
    abandon();
    throw;
  }
  collect_escaped(tracer);
  choose_outputs(tracer);
  has_read_elements_ = tracer.has_read_elements();
  recorded_ = std::move(tracer.graph());
}

TracedCall::TracedCall(TracePtr trace, Values inputs)
    : trace_(std::move(trace)), inputs_(std::move(inputs)) {}

TracedCall::~TracedCall() { abandon(); }

void TracedCall::abandon() noexcept try {
  if (!escaped_.empty()) defer(std::move(recorded_.nodes), escaped_);
} catch (const std::bad_alloc&) {  // NOLINT(*-empty-catch): reading the values will then raise.
}

void TracedCall::collect_escaped(Tracer& tracer) {
  for (const ValuePtr& value : tracer.graph().examples) {
    if (value->trace == 0 || value.use_count() == 1) continue;
    const int node = tracer.find(*value);
    escaped_.push_back({value, tracer.aliases().is_stale(node) ? -1 : node});
  }
}

void TracedCall::choose_outputs(Tracer& tracer) {
  Graph& graph = tracer.graph();
  const Aliases& aliases = tracer.aliases();
  const auto origin_of = [&](const Escaped& each) { return aliases.origin(each.stand_in->node); };

  // Memory must be written if it is an input's, or if a stale view of it is still held.
  std::unordered_set<int> written;
  for (const Write write : aliases.writes()) {
    const int origin = aliases.origin(write.target);
    if (graph.nodes[origin].constant) written.insert(origin);
  }
  for (const Escaped& each : escaped_) {
    if (each.node < 0) written.insert(origin_of(each));
  }

  std::vector<Trace::InputUse> uses(graph.nodes.size());
  for (const Escaped& each : escaped_) {
    uses[origin_of(each)].escapes = true;
    const bool is_written = written.contains(origin_of(each));
    graph.outputs.push_back(is_written ? aliases.in_origin(graph, each.stand_in->node) : each.node);
  }
  std::unordered_set<int> overwritten;  // Sources that a later write replaces whole.
  for (const Write write : aliases.writes()) overwritten.insert(write.target);
  for (const Write write : aliases.writes()) {
    const int origin = aliases.origin(write.target);
    if (!written.contains(origin)) continue;
    if (uses[origin].first_write < 0) uses[origin].first_write = write.source;
    if (overwritten.contains(write.source)) continue;
    const int target = aliases.in_origin(graph, write.target);
    graph.outputs.insert(graph.outputs.end(), {target, write.source});
  }

  for (int i = 0; i < std::ssize(uses); ++i) {
    if (!graph.nodes[i].constant) continue;
    inputs_.push_back(graph.nodes[i].constant);
    uses_.push_back(uses[i]);
    uses_.back().last_read = aliases.last_reader(i);
  }
}

std::string TracedCall::key() const {
  ArgumentKey argument_key;
  append_argument_key(argument_key, inputs_);
  std::vector<std::int64_t> words = {std::ssize(recorded_.nodes), std::ssize(escaped_)};
  words.reserve(argument_key.size() + 8 * recorded_.nodes.size());
  for (const Node& node : recorded_.nodes) {
    words.push_back(reinterpret_cast<std::intptr_t>(node.op));
    if (node.op == nullptr) continue;
    words.push_back(std::ssize(node.inputs) << 32 | std::ssize(node.attrs.key()) << 1 |
                    (node.is_guard ? 1 : 0));
    words.insert(words.end(), node.inputs.begin(), node.inputs.end());
    words.insert(words.end(), node.attrs.key().begin(), node.attrs.key().end());
  }
  words.insert(words.end(), argument_key.begin(), argument_key.end());
  for (const Escaped& each : escaped_) words.push_back(each.node);
  for (const Trace::InputUse& use : uses_) words.push_back(use.first_write);
  words.insert(words.end(), recorded_.outputs.begin(), recorded_.outputs.end());
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(std::int64_t)};
}

Graph TracedCall::parameterized(std::vector<int>& renamed) const {
  Graph graph{.argument_count = static_cast<int>(inputs_.size())};
  graph.nodes.resize(inputs_.size());
  graph.examples = inputs_;
  int next_argument = 0;
  for (int i = 0; i < std::ssize(recorded_.nodes); ++i) {
    const bool is_input = recorded_.nodes[i].op == nullptr;
    renamed.push_back(is_input ? next_argument++ : static_cast<int>(graph.nodes.size()));
    if (is_input) continue;
    for (int& input : graph.nodes.emplace_back(recorded_.nodes[i]).inputs) input = renamed[input];
    graph.examples.push_back(recorded_.examples[i]);
  }
  for (const int output : recorded_.outputs) graph.outputs.push_back(renamed[output]);
  return graph;
}

void TracedCall::find_trace(TraceCache& cache) {
  std::string wanted = key();
  trace_ = cache.find(wanted);
  if (trace_) {
    ++cache.hits;
    return;
  }
  std::vector<int> renamed;
  Trace trace{.graph = parameterized(renamed), .uses = uses_};
  trace.recipe = make_recipe(trace.graph);
  trace.saved = results_worth_saving(trace.graph);
  if (!trace.saved.empty()) {
    Graph saving = trace.graph;
    saving.outputs.insert(saving.outputs.end(), trace.saved.begin(), trace.saved.end());
    trace.saving_recipe = make_recipe(saving);
  }
  trace.output_count = static_cast<int>(escaped_.size());
  trace.write_count = static_cast<int>(recorded_.outputs.size() - escaped_.size()) / 2;

  std::vector<int> outputs;
  outputs.reserve(trace.output_count + trace.write_count);
  for (const Escaped& each : escaped_) outputs.push_back(each.node < 0 ? -1 : renamed[each.node]);
  for (int i = 0; i < trace.write_count; ++i) {
    outputs.push_back(trace.graph.outputs[trace.output_count + 2 * i + 1]);
  }
  trace.graph.outputs = std::move(outputs);
  // Only their dtypes stay, since the rest would keep this call's arrays alive.
  for (ValuePtr& example : trace.graph.examples) example = share({.dtype = example->dtype});

  trace_ = std::make_shared<const Trace>(std::move(trace));
  cache.add(std::move(wanted), trace_);
  ++cache.misses;
  is_first_of_trace_ = true;
}

void TracedCall::plan(TraceCache& cache) {
  find_trace(cache);
  for (Escaped& each : std::exchange(escaped_, {})) outputs_.push_back(std::move(each.stand_in));
}

Plan TracedCall::explain() const {
  std::vector<int> renamed;
  return detail::explain(parameterized(renamed));
}

// The trace has checked the views that it recorded. Whether two inputs overlap depends on the call,
// so it is checked here.
void TracedCall::check_overlaps() const {
  std::vector<std::pair<MemoryRange, Trace::InputUse>> ranges;
  for (int i = 0; i < std::ssize(inputs_); ++i) {
    const Value& input = *inputs_[i];
    if (trace_->uses[i].first_write >= 0) check_writable("fuse", input);
    if (input.buffer && input.form != Form::scalar) ranges.emplace_back(input, trace_->uses[i]);
  }
  std::ranges::sort(ranges, {}, [](const auto& each) { return each.first; });
  const auto misses_write = [](const Trace::InputUse& reader, const Trace::InputUse& writer) {
    return writer.first_write >= 0 && reader.last_read > writer.first_write;
  };
  for (auto a = ranges.begin(); a != ranges.end(); ++a) {
    for (auto b = a + 1; b != ranges.end() && a->first.overlaps(b->first); ++b) {
      if (misses_write(a->second, b->second) || misses_write(b->second, a->second)) {
        fail_stale("fuse");
      }
    }
  }
}

void TracedCall::take_saved() {
  const std::size_t end = outputs_.size() - trace_->saved.size();
  for (const ValuePtr& result : std::span(outputs_).subspan(end)) {
    saved_.push_back(share(flat(*result)));
  }
  outputs_.resize(end);
}

bool TracedCall::run(const Checkpoint& between_steps, bool saves) {
  for (const ValuePtr& input : inputs_) check_thread("fuse", *input);
  if (trace_->write_count > 0) check_overlaps();
  const Untraced untraced;
  saves = saves && !trace_->saved.empty();
  std::optional<Values> outputs =
      replay(saves ? *trace_->saving_recipe : *trace_->recipe, inputs_, between_steps);
  if (!outputs && !recorded_.nodes.empty()) throw Error("fuse: a new trace fails its own guards.");
  if (!outputs) return false;
  outputs_ = *std::move(outputs);
  if (saves) take_saved();
  if (current_caller() != nullptr) return true;  // In a CallerScope the host must never wait.
  // A GPU reports a bad id only when asked, and what was computed from one must not be written.
  for (int i = 0; i < trace_->write_count; ++i) {
    engine_of(outputs_[trace_->output_count + 2 * i]->device).raise_faults();
  }
  return true;
}

void TracedCall::copy_written_inputs() {
  for (int i = 0; i < std::ssize(inputs_); ++i) {
    if (trace_->uses[i].first_write >= 0) inputs_[i] = share(copied(*inputs_[i]));
  }
}

void TracedCall::deliver(const std::function<ValuePtr(const ValuePtr&, int)>& mark) {
  const int count = trace_->output_count;
  for (int i = 0; i < trace_->write_count; ++i) {
    const ValuePtr& source = outputs_[count + 2 * i + 1];
    overwrite(outputs_[count + 2 * i], mark ? mark(source, count + i) : source);
  }
  outputs_.resize(count);
  for (int i = 0; i < count; ++i) {
    const ValuePtr result = mark ? mark(outputs_[i], i) : outputs_[i];
    if (escaped_.empty()) {
      // It is a new array, even where the recipe gives back an input.
      if (result.use_count() > 2 || mark) outputs_[i] = share(*result);
    } else {
      become(*escaped_[i].stand_in, *result);
      outputs_[i] = escaped_[i].stand_in;
    }
    if (mark) Tape::follow_as(outputs_[i], *result);
  }
  escaped_.clear();
  recorded_ = {};
}

}  // namespace serrate::detail
