#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/graph.hpp"

namespace serrate::detail {

class Tape;

// Records this thread's ops while it lives. They compute nothing, and give stand-ins: specs that
// know their node.
class Tracer {
 public:
  Tracer();
  ~Tracer();
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;

  // Null if this thread is not tracing.
  static Tracer* active();

  // Call it for every argument before anything is recorded.
  ValuePtr argument(const Value& example);
  ValuePtr record(const Call& call);
  void guard(const ValuePtr& value, Guard guard);
  // Ends the recording.
  const std::shared_ptr<Graph>& finish(const std::vector<ValuePtr>& outputs);

  std::shared_ptr<const std::string> scope;  // Given to the nodes recorded from now on.

 private:
  // A real value becomes a constant, held by reference.
  int node_of(const ValuePtr& value);
  ValuePtr add(Node node, Value example);

  std::uint64_t id_;
  Tracer* outer_;
  Tape* hidden_tape_;
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  std::unordered_map<const Value*, int> constants_;
};

// Makes this thread's ops run at once while it lives, even under a trace, and no tape see them.
class Untraced {
 public:
  Untraced();
  ~Untraced();
  Untraced(const Untraced&) = delete;
  Untraced& operator=(const Untraced&) = delete;

 private:
  Tracer* paused_;
  Tape* hidden_tape_;
};

bool is_tracing();
// Whether ops on a value are being recorded, by a trace or on a tape, so that it must not be
// written.
bool is_recorded(const Value& value);
// The graph that a stand-in is a node of, for as long as something holds that. Null otherwise.
std::shared_ptr<Graph> graph_of(const Value& value);
// Sets what errors call the code being traced, such as a pipeline's step. Returns the old name.
std::string exchange_scope(const std::string& name);

// A size, for the user's code. If the value is a stand-in, the size becomes a guard.
std::int64_t read_size(const ValuePtr& value, int which);
// Throws TraceError for a stand-in, whose elements `op` would need.
void check_real(std::string_view op, const Value& value);

}  // namespace serrate::detail
