#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "graph/graph.hpp"

namespace serrate::detail {

// Notes the calls that a gradient can flow through, while they go on to run or to be traced. Every
// started tape of a thread sees them, which is how gradients nest.
//
// Its graph's examples are the values themselves. An input that it does not follow is a constant.
class Tape {
 public:
  // The tape is started for as long as this lives.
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

  // Follows a value that no call has used yet, and gives its node.
  int watch(const ValuePtr& value);

  // The node of a value that it follows, or -1.
  int find(const Value& value) const;
  // Whether serrate has written to a node's memory since the node was noted.
  bool has_changed(int node) const;

  const std::shared_ptr<Graph> graph = std::make_shared<Graph>();

  // Null if no tape is started. Tracing a function, and running an op, hide the tapes around them.
  static Tape*& innermost();
  static bool any_follows(const Value& value);
  static void note_on_all(const Call& call, const ValuePtr& result);

 private:
  int add(Node node, const ValuePtr& value);
  void note(const Call& call, const ValuePtr& result);

  Tape* outer_ = nullptr;
  std::unordered_map<const Value*, int> followed_;
  std::vector<std::uint64_t> versions_;
};

}  // namespace serrate::detail
