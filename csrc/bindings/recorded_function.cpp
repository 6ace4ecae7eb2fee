#include "bindings/recorded_function.hpp"

#include <bit>
#include <unordered_map>

#include "core/message.hpp"
#include "graph/trace.hpp"
#include "ops/adjoints.hpp"
#include "ops/markers.hpp"

namespace serrate::python {
namespace {

// Writes attributes without their addresses, which differ between processes.
class AttrsWriter final : public detail::AttrVisitor {
 public:
  explicit AttrsWriter(std::string& text) : text_(text) {}

  void none() override { text_ += " none"; }
  void boolean(bool value) override { integer(value ? 1 : 0); }
  void integer(std::int64_t value) override { text_ += detail::message(' ', value); }
  void real(double value) override { integer(std::bit_cast<std::int64_t>(value)); }
  void list(const detail::Dims& values) override { text_ += detail::format_shape(values); }

 private:
  std::string& text_;
};

}  // namespace

detail::ValuePtr cacheable_scalar(const detail::ValuePtr& scalar) {
  if (!scalar->buffer || owner_in(*scalar).is_none()) return scalar;
  return owner_in(*scalar).attr("has_backward").cast<bool>() ? scalar : owner_value(py::none());
}

RecordedFunction::RecordedFunction(const detail::TracedCall& call, detail::Values& arrays,
                                   std::vector<int> results)
    : trace_(call.trace()), results_(std::move(results)) {
  std::unordered_map<const detail::Value*, int> given;
  for (int i = 0; i < std::ssize(arrays); ++i) given.try_emplace(arrays[i].get(), i);
  for (const detail::ValuePtr& input : call.inputs()) {
    const bool is_scalar = input->form == detail::Form::scalar;
    scalars_.push_back(is_scalar ? cacheable_scalar(input) : nullptr);
    if (const auto found = given.find(input.get()); is_scalar || found != given.end()) {
      parameters_.push_back(is_scalar ? -1 : found->second);
    } else {
      parameters_.push_back(static_cast<int>(arrays.size()));
      arrays.push_back(input);
    }
  }
  parameter_count_ = arrays.size();
}

RecordedFunction RecordedFunction::saving() const {
  RecordedFunction function = *this;
  function.results_.insert(function.results_.end(), trace_->saved.begin(), trace_->saved.end());
  function.saved_count_ = static_cast<int>(trace_->saved.size());
  return function;
}

py::list RecordedFunction::operator()(const py::list& arrays) const {
  const detail::Values given = values_of(arrays);
  detail::Values values = scalars_;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (parameters_[i] >= 0) values[i] = given.at(parameters_[i]);
  }
  const auto saved = std::span(given).subspan(std::min(parameter_count_, given.size()));
  std::size_t next = 0;
  for (const detail::Node& node : std::span(trace_->graph.nodes).subspan(scalars_.size())) {
    if (next < saved.size() && trace_->saved.at(next) == std::ssize(values)) {
      values.push_back(detail::saved_result(values[node.inputs[0]], node.attrs, saved[next++]));
      continue;
    }
    values.push_back(detail::apply(*node.op, inputs_of(node, values), node.attrs));
    if (!node.is_guard) continue;
    if (!is_true(*values.back())) {
      throw TraceError(
          "serrate: the function was traced for other sizes than these, and it depends on them. "
          "Trace it again.");
    }
    if (detail::Tracer* tracer = detail::Tracer::active()) tracer->guard(*values.back());
  }
  py::list results;
  for (const int node : results_) results.append(node < 0 ? py::none() : leaf_of(values[node]));
  return results;
}

std::string RecordedFunction::text() const {
  std::string text;
  const auto list = [&text](const auto& numbers) {
    for (const auto number : numbers) text += detail::message(' ', number);
    text += ';';
  };
  const auto write = [&text](const detail::Attrs& attrs) {
    AttrsWriter writer(text);
    if (attrs.schema() != nullptr) attrs.schema()->visit(attrs, writer);
    text += ';';
  };
  for (const detail::Node& node : std::span(trace_->graph.nodes).subspan(scalars_.size())) {
    text += label_of(*node.op, node.attrs);
    list(node.inputs);
    write(node.attrs);
    if (node.op->name != "embed") continue;
    const auto paths = node.attrs.as<detail::EmbedAttrs>();
    for (const detail::Attrs& each : paths.views) {
      const auto view = each.as<detail::ViewAttrs>();
      text += view.op->name;
      write(view.attrs);
    }
  }
  for (const detail::ValuePtr& scalar : scalars_) {
    if (scalar) text += detail::message(scalar->dtype, scalar->bits, ';');
  }
  list(parameters_);
  list(results_);
  return text;
}

bool RecordedFunction::has_owners() const {
  return std::ranges::any_of(scalars_, [](const detail::ValuePtr& scalar) {
    return scalar && scalar->buffer && !owner_in(*scalar).is_none();
  });
}

void RecordedFunction::describe(std::vector<std::int64_t>& words,
                                const std::function<void(py::handle)>& visit_owner) const {
  words.push_back(reinterpret_cast<std::intptr_t>(trace_.get()));
  words.insert(words.end(), parameters_.begin(), parameters_.end());
  words.push_back(std::ssize(results_));
  words.insert(words.end(), results_.begin(), results_.end());
  for (const detail::ValuePtr& scalar : scalars_) {
    if (!scalar) continue;
    words.insert(words.end(), {static_cast<std::int64_t>(scalar->bits), scalar->integral ? 1 : 0});
    if (scalar->buffer) visit_owner(owner_in(*scalar));
  }
}

}  // namespace serrate::python
