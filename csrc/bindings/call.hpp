// A fused call, as tapes and other libraries' autograd see it.
#pragma once

#include <unordered_map>
#include <utility>
#include <vector>

#include "bindings/leaves.hpp"
#include "bindings/recorded_function.hpp"
#include "graph/traced_call.hpp"

namespace serrate::python {

// Returns a lookup from an item's address to its index in `items`, or -1.
template <class Range, class Address>
auto index_by(const Range& items, const Address& address) {
  std::unordered_map<const void*, int> indices;
  for (int i = 0; i < std::ssize(items); ++i) indices.try_emplace(address(items[i]), i);
  return [indices = std::move(indices)](const void* wanted) {
    const auto found = indices.find(wanted);
    return found == indices.end() ? -1 : found->second;
  };
}

inline auto index_by_address(const detail::Values& values) {
  return index_by(values, [](const detail::ValuePtr& value) { return value.get(); });
}

class Call : public detail::TracedCall {
 public:
  using TracedCall::TracedCall;

  // Runs the recorded graph. If a tape is active, the whole call becomes one node on it, whose
  // backward pass `fused` supplies. `differentiated` are the arguments whose gradient another
  // library's autograd wants.
  bool finish(py::handle fused, const py::list& differentiated);

  // The inputs as they were given, before any was replaced with a copy.
  detail::Values given() const;
  bool has_writes() const { return trace()->write_count > 0; }
  bool has_written(const detail::Buffer* buffer) const;
  // Whether something besides `results` holds an output that depends on one of `arguments`.
  bool has_stored(const py::list& arguments, const py::list& results) const;
  // The recorded graph as a function that gives `results`. It takes `arguments`, and then the
  // captured arrays that are returned with it.
  std::pair<RecordedFunction, detail::Values> function(const py::list& arguments,
                                                       const py::list& results) const;

 private:
  // For each output, whether an active tape tracks it. Empty if no tape tracks any input.
  std::vector<bool> outputs_that_tapes_follow() const;
  std::vector<bool> outputs_reaching(const std::vector<bool>& inputs) const;
  // For each input, whether it is one of these.
  std::vector<bool> among(const detail::Values& values) const;
  void check_differentiable(const detail::Values& differentiated) const;

  std::vector<std::pair<int, detail::ValuePtr>> written_;
};

}  // namespace serrate::python
