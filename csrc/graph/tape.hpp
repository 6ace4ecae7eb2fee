// The tape for reverse-mode differentiation. The backward pass that walks it is in Python.
#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graph/graph.hpp"
#include "graph/witness.hpp"

namespace serrate::detail {

// Records the calls that a gradient can flow through, whether they run eagerly or are traced. Every
// started tape of a thread sees each call, which is how gradients nest.
//
// The tape "follows" the values that depend on a watched one. Any other input is a constant. Its
// graph's `examples` are the saved values themselves.
class Tape {
 public:
  // The tape is started for as long as this lives, and claims the values that it follows.
  class Started {
   public:
    explicit Started(Tape& tape);
    Started(const Started&) = delete;
    Started& operator=(const Started&) = delete;
    ~Started();

   private:
    Tape& tape_;
  };

  Tape() = default;
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;

  // Before it starts: follows a value that no call has used yet, and gives its node.
  int watch(const ValuePtr& value);

  // The node of a value that it follows, or -1.
  int find(const Value& value) const;
  // Throws TraceError if a write through another array has left the value's node out of date.
  void check_current(std::string_view op, const Value& value) const;
  // Whether a node's saved value was overwritten: by serrate since the node was recorded, or by
  // another library since a Witness of it was added. Enclosing tapes get the witness too.
  bool has_changed(int node) const;
  void add_witness(const std::shared_ptr<const Witness>& witness);

  const std::shared_ptr<Graph> graph = std::make_shared<Graph>();

  // Null if no tape is started. Tracing a function, and running an op, hide the tapes around them.
  static Tape*& innermost();

  // These apply to every started tape.
  static bool any_follows(const Value& value);
  static void check_all_current(std::string_view op, const Value& value);
  static void note_on_all(const Call& call, const ValuePtr& result);
  // Keeps copies of the saved values that writing `source` to `target` would change.
  static void before_write(const ValuePtr& target, const Value& source);
  // From now on, the gradient of `value` goes to `source`.
  static void follow_as(const ValuePtr& value, const Value& source);

 private:
  int add(Node node, const ValuePtr& value);
  void follow(const Value& value, int node);
  void note(const Call& call, const ValuePtr& result);
  void note_current(const ValuePtr& value);
  // Removes from the index, and returns, the nodes whose saved values are in this memory.
  std::vector<int> take_nodes_in(const void* memory);

  Tape* outer_ = nullptr;
  std::unordered_map<const Value*, int> followed_;
  std::vector<std::uint64_t> stamps_;
  std::unordered_map<const Buffer*, std::shared_ptr<const Witness>> witnesses_;

  // The members from here on are empty until something is written in place.
  //
  // Keeps alive the values that are used as keys but are not saved in a node.
  std::vector<ValuePtr> held_;
  std::unordered_map<const void*, std::vector<int>> nodes_in_memory_;
  int indexed_count_ = 0;
  // For memory that a gradient flows through: the array last written, and views taken since.
  std::unordered_map<const Buffer*, std::unordered_set<const Value*>> current_;
};

}  // namespace serrate::detail
