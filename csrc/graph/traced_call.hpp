// One call of a fused function.
//
// The function runs on the caller's own arrays, and its ops are recorded. Every real value that
// they take, be it an argument, a captured tensor or a scalar, is an input of the graph. Every
// stand-in that is still held at the end, be it returned or stored, is an output. So the graph says
// all that the call does, and calls with the same graph share a recipe.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/deferred.hpp"
#include "graph/trace_cache.hpp"

namespace serrate::detail {

class Tracer;

// A trace with the inputs to run it on.
class TracedCall {
 public:
  // Runs `function`, which may not read the elements of `arguments`. Nothing is computed.
  TracedCall(const std::function<void()>& function, std::span<const ValuePtr> arguments);
  TracedCall(TracePtr trace, Values inputs);
  TracedCall(const TracedCall&) = delete;
  TracedCall& operator=(const TracedCall&) = delete;
  // If the call was not delivered, the values that escaped are deferred.
  ~TracedCall();

  // For a recorded call: looks its graph up in the cache, and compiles it on a miss.
  void find_trace(TraceCache& cache);
  // The same, for one that will not run: its outputs are the stand-ins.
  void plan(TraceCache& cache);
  Plan explain() const;

  // Computes the outputs, and writes nothing. False if a given trace fails its guards. With
  // `saves` it keeps what the trace would save for a backward pass.
  bool run(const Checkpoint& between_steps = {}, bool saves = false);
  // Replaces the inputs that are about to be written with copies.
  void copy_written_inputs();
  // Does the writes, and makes the outputs real. If `mark` is given, it wraps each of the graph's
  // outputs, and tapes follow the wrapped value.
  void deliver(const std::function<ValuePtr(const ValuePtr&, int)>& mark = {});

  bool is_first_of_trace() const { return is_first_of_trace_; }
  const TracePtr& trace() const { return trace_; }
  const Values& inputs() const { return inputs_; }
  const Values& outputs() const { return outputs_; }  // Once they are delivered.
  const Values& saved() const { return saved_; }      // They are dense: a batch gives its values.
  // Whether the function read the elements of an array that it closes over.
  bool has_read_elements() const { return has_read_elements_; }

 private:
  void collect_escaped(Tracer& tracer);
  void choose_outputs(Tracer& tracer);
  void abandon() noexcept;
  std::string key() const;
  // The recorded graph, with the constants for arguments. `renamed` gets each node's new number.
  Graph parameterized(std::vector<int>& renamed) const;
  void check_overlaps() const;
  void take_saved();

  TracePtr trace_;
  Values inputs_;
  Values outputs_;
  Values saved_;

  // The state of a recorded call, until it is delivered.
  Graph recorded_;
  std::vector<Escaped> escaped_;
  std::vector<Trace::InputUse> uses_;
  bool has_read_elements_ = false;
  bool is_first_of_trace_ = false;
};

}  // namespace serrate::detail
