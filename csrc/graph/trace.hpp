// Tracing: recording a thread's ops as a graph, and the checks that stop code from reading what is
// not known yet.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/aliases.hpp"
#include "graph/graph.hpp"
#include "graph/witness.hpp"

namespace serrate::detail {

class Tape;

// Records this thread's ops while it lives. They compute nothing, and return stand-ins, like JAX's
// tracers: specs that name their node. A real value that an op takes becomes a constant, held by
// reference.
class Tracer {
 public:
  // What may become a constant. If the enclosing trace's stand-ins may, the graph cannot run by
  // itself: its ops are to be applied again in that trace.
  enum class Captures : bool { real_values, stand_ins };

  explicit Tracer(Captures captures = Captures::real_values);
  ~Tracer();
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;

  // Null if this thread is not tracing.
  static Tracer* active();

  // Declare each argument with one of these, before anything is recorded. `argument` returns a
  // stand-in to use instead. `conceal` lets the function use the real value, but not read its
  // elements.
  ValuePtr argument(const Value& example);
  void conceal(const ValuePtr& value);

  ValuePtr record(const Call& call);
  // Makes a recorded verdict a guard: the trace is reused only if it is true again.
  void guard(const Value& verdict);
  // Guards that one size of a value, as for size_at, stays what it is now.
  void guard_size(const ValuePtr& value, int which);
  // Ops that take `target` from now on read `source`.
  void write(const ValuePtr& target, const ValuePtr& source);
  // A stand-in for what `value` holds now, which no later write reaches.
  ValuePtr snapshot(const ValuePtr& value);
  // Throws TraceError if another library has written to borrowed memory that ops have yet to read.
  void check_borrowed() const;
  // Notes that the elements of a real value are read, or throws TraceError if they are not known.
  void read(std::string_view op, const Value& value);

  bool is_argument(const Value& value) const;
  // The node that holds a value's elements now, or -1 for a real value that is not in the graph.
  int find(const Value& value) const;
  // Ends the recording.
  const std::shared_ptr<Graph>& finish(const std::vector<ValuePtr>& outputs);

  Graph& graph() { return *graph_; }
  const Aliases& aliases() const { return aliases_; }
  // Whether what was recorded may depend on the elements of an array.
  bool has_read_elements() const { return has_read_elements_; }

  std::shared_ptr<const std::string> scope;  // Given to the nodes recorded from now on.

 private:
  friend void note_borrowed(const ValuePtr& value);

  int node_of(const ValuePtr& value);
  ValuePtr add(Node node, Value example);

  std::uint64_t id_;
  Captures captures_;
  Tracer* outer_;
  Tape* hidden_tape_;
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  Aliases aliases_;
  std::unordered_map<const Value*, int> nodes_;  // Of real values, and of whatever was written.
  int concealed_count_ = 0;                      // They are the first nodes.
  std::pair<int, int> last_guarded_ = {-1, 0};
  std::vector<ValuePtr> claimed_;
  std::vector<std::shared_ptr<const Witness>> witnesses_;
  bool has_read_elements_ = false;
};

// While one exists, this thread's ops run eagerly, hidden from any trace or tape.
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
// Whether ops on a value are being recorded, by a trace or on a tape.
bool is_recorded(const Value& value);
// The graph that a stand-in is a node of, for as long as something holds that. Null otherwise.
std::shared_ptr<Graph> graph_of(const Value& value);
// Identifies the memory that holds a value's current elements. It works for stand-ins too.
const void* memory_id(const Value& value);
// Sets what errors call the code being traced, such as a pipeline's step. Returns the old name.
std::string exchange_scope(const std::string& name);

// Call it for host memory borrowed from another library, so that this thread's trace and tapes can
// detect that library's writes.
void note_borrowed(const ValuePtr& value);

// Returns a size to user code. Under a trace this adds a guard, since the code may branch on it.
std::int64_t read_size(const ValuePtr& value, int which);
// Call it before `op` reads a value's elements. Throws TraceError if they are not known.
void check_real(std::string_view op, const Value& value);
// The same, before the elements go to another library. It also throws if that would lose a
// gradient.
void check_exportable(std::string_view op, const Value& value);
// Throws TraceError if another thread's tape or trace would miss this use of the value.
void check_thread(std::string_view op, const Value& value);

}  // namespace serrate::detail
