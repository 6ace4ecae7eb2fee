#include "bindings/call.hpp"

#include <chrono>

#include "core/message.hpp"
#include "graph/tape.hpp"
#include "graph/trace.hpp"
#include "ops/markers.hpp"

namespace serrate::python {
namespace {

using detail::ValuePtr;
using detail::Values;

// Raises a pending Ctrl-C. Taking the GIL may wait for another thread, so it looks only now and
// then.
detail::Checkpoint interruptible() {
  using Clock = std::chrono::steady_clock;
  return [last = Clock::now()]() mutable {
    if (Clock::now() - last < std::chrono::milliseconds(20)) return;
    const py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    last = Clock::now();
  };
}

template <class Range, class Item>
int index_in(const Range& items, const Item& wanted) {
  const auto found = std::ranges::find(items, wanted);
  return found == items.end() ? -1 : static_cast<int>(found - items.begin());
}

}  // namespace

bool Call::finish(py::handle fused, const py::list& differentiated) {
  const std::vector<bool> marked = outputs_that_tapes_follow();
  if (!differentiated.empty()) check_differentiable(values_of(differentiated));
  Values region_inputs;
  ValuePtr owner;
  if (!marked.empty()) {
    owner = owner_value(
        fused.attr("_region")(RecordedFunction(*this, region_inputs, trace()->graph.outputs)));
  }
  for (int i = 0; trace()->write_count > 0 && i < std::ssize(inputs()); ++i) {
    if (trace()->uses[i].first_write >= 0) written_.emplace_back(i, inputs()[i]);
  }
  const bool saves_inputs = !differentiated.empty();
  return without_gil([&] {
    if (!run(interruptible(), saves_inputs || owner)) return false;
    if (saves_inputs) copy_written_inputs();
    if (!owner) return deliver(), true;
    region_inputs.insert(region_inputs.end(), saved().begin(), saved().end());
    const ValuePtr token = detail::open_region(owner, region_inputs);
    deliver([&](const ValuePtr& output, int index) {
      const ValuePtr constant = detail::stop_gradient(output);
      return marked[index] ? detail::region_result(constant, token, index) : constant;
    });
    return true;
  });
}

Values Call::given() const {
  Values given = inputs();
  for (const auto& [index, value] : written_) given[index] = value;
  return given;
}

bool Call::has_written(const detail::Buffer* buffer) const {
  return std::ranges::any_of(
      written_, [buffer](const auto& each) { return each.second->buffer.get() == buffer; });
}

bool Call::has_stored(const py::list& arguments, const py::list& results) const {
  if (outputs().size() <= 1 && outputs().size() == results.size() &&
      (results.empty() || outputs()[0] == value_of_leaf(results[0]))) {
    return false;
  }
  const auto result_at = index_by_address(values_of(results));
  const std::vector<bool> reaching = outputs_reaching(among(values_of(arguments)));
  for (int i = 0; i < std::ssize(outputs()); ++i) {
    const ValuePtr& output = outputs()[i];
    if (reaching[i] && result_at(output.get()) < 0 && output.use_count() > 1) return true;
  }
  return false;
}

std::pair<RecordedFunction, Values> Call::function(const py::list& arguments,
                                                   const py::list& results) const {
  const auto output_at = index_by_address(outputs());
  std::vector<int> nodes;
  for (const ValuePtr& result : values_of(results)) {
    const int output = output_at(result.get());
    nodes.push_back(output >= 0 ? trace()->graph.outputs[output] : index_in(inputs(), result));
  }
  Values arrays = values_of(arguments);
  RecordedFunction recorded(*this, arrays, std::move(nodes));
  return {std::move(recorded), Values(arrays.begin() + py::len(arguments), arrays.end())};
}

std::vector<bool> Call::outputs_that_tapes_follow() const {
  if (detail::Tape::innermost() == nullptr) return {};
  std::vector<bool> followed;
  for (const ValuePtr& input : inputs()) {
    const bool is_followed = detail::Tape::any_follows(*input);
    detail::Tape::check_all_current("fuse", *input);
    followed.push_back(is_followed);
  }
  return index_in(followed, true) < 0 ? std::vector<bool>() : outputs_reaching(followed);
}

std::vector<bool> Call::outputs_reaching(const std::vector<bool>& inputs) const {
  if (index_in(trace()->graph.outputs, -1) >= 0) detail::fail_stale("fuse");
  return trace()->outputs_reaching(inputs);
}

std::vector<bool> Call::among(const Values& values) const {
  const auto index_of = index_by_address(values);
  std::vector<bool> found;
  for (const ValuePtr& input : inputs()) found.push_back(index_of(input.get()) >= 0);
  return found;
}

void Call::check_differentiable(const Values& differentiated) const {
  if (trace()->write_count == 0) return;
  const std::vector<bool> reaching = outputs_reaching(among(differentiated));
  if (index_in(std::vector(reaching.begin() + trace()->output_count, reaching.end()), true) >= 0) {
    detail::fail<TraceError>(
        "serrate.torch.function: a value that needs a gradient was written into an argument or a "
        "closed-over array, where PyTorch would lose that gradient. Return it instead, or write "
        "stop_gradient(x).");
  }
}

}  // namespace serrate::python
