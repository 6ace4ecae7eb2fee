// Runs a Recipe. Every node is inferred first, which checks the new sizes and the guards before
// anything is computed. A step that finds data-dependent sizes is followed by inferring again.
#include <utility>

#include "core/caller.hpp"
#include "graph/device_checks.hpp"
#include "graph/launch/epilogue.hpp"
#include "graph/launch/launch.hpp"
#include "graph/recipe.hpp"
#include "serrate/error.hpp"

namespace serrate::detail {
namespace {

class Replay {
 public:
  Replay(const Recipe& recipe, std::span<const ValuePtr> arguments)
      : recipe_(recipe), nodes_(recipe.graph.nodes), values_(nodes_.size()) {
    std::ranges::copy(arguments, values_.begin());
  }

  std::optional<Values> run(const Checkpoint& between_steps) {
    DeviceChecks checks;
    for_each_input([&checks](const ValuePtr& input) { checks.note_input(*input); });
    try {
      if (!infer()) return {};
      if (has_sized_views_) infer_after(-1);
      for (const Step& step : recipe_.steps) {
        if (between_steps && &step != recipe_.steps.data()) between_steps();
        run(step);
      }
    } catch (Error& error) {
      if (nodes_[current_].scope) error.add_context(*nodes_[current_].scope);
      throw;
    }
    Values outputs;
    outputs.reserve(recipe_.graph.outputs.size());
    for (const int output : recipe_.graph.outputs) outputs.push_back(values_[output]);
    if (checks.any()) {
      Values inputs;
      for_each_input([&inputs](const ValuePtr& input) { inputs.push_back(input); });
      checks.finish(outputs, inputs);
    }
    return outputs;
  }

 private:
  template <class Visit>
  void for_each_input(Visit visit) const {
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
      if (nodes_[i].op == nullptr) visit(nodes_[i].constant ? nodes_[i].constant : values_[i]);
    }
  }

  // The row count that this node's segments must add up to, taken from an op that uses them, so
  // that a GPU can validate them without the host. kUnknown if the host must do it.
  std::int64_t expected_total(int index) const {
    const Device device = values_[index]->device;
    if (current_caller() == nullptr || device.framework == Framework::cpu) return kUnknown;
    for (const Node& user : std::span(nodes_).subspan(index + 1)) {
      if (user.op == nullptr || !user.op->cuts_rows || user.inputs[1] != index) continue;
      const Value& rows = *values_[user.inputs[0]];
      if (rows.device == device && rows.shape[0] != kUnknown) return rows.shape[0];
    }
    return kUnknown;
  }

  // Whether the guards hold. It stops at one that doesn't, since later nodes may rely on it.
  bool infer() {
    // For each node, the first one that its value is known to look like.
    std::vector<int> looks(recipe_.resemblances.size());
    for (current_ = 0; current_ < std::ssize(nodes_); ++current_) {
      const Node& node = nodes_[current_];
      if (node.constant) values_[current_] = node.constant;
      if (!looks.empty()) {
        infer_unless_twin(looks);
      } else if (node.op != nullptr) {
        infer_current();
      }
      if (!guard_holds()) return false;
    }
    return true;
  }

  // A node shares its twin's spec if their inputs still look alike. A view of an argument is no
  // spec: it has that argument's memory.
  void infer_unless_twin(std::vector<int>& looks) {
    const Node& node = nodes_[current_];
    const auto [lookalike, twin] = recipe_.resemblances[current_];
    const auto same_look = [&looks](int a, int b) { return looks[a] == looks[b]; };
    if (twin >= 0 && !values_[twin]->buffer &&
        std::ranges::equal(node.inputs, nodes_[twin].inputs, same_look)) {
      values_[current_] = values_[twin];
      looks[current_] = looks[twin];
      return;
    }
    if (node.op != nullptr) infer_current();
    const bool is_alike = lookalike >= 0 && look_alike(*values_[current_], *values_[lookalike]);
    looks[current_] = is_alike ? lookalike : current_;
  }

  bool guard_holds() const { return !nodes_[current_].is_guard || is_true(*values_[current_]); }

  void infer_current() {
    const Node& node = nodes_[current_];
    const Inputs inputs = inputs_of(node, values_);
    values_[current_] = share(node.op->infer({*node.op, inputs, node.attrs}));
    has_sized_views_ = has_sized_views_ || is_sized_view(node);
  }

  // Whether it is a view, such as `r[i]`, whose sizes come from the offsets of its input.
  static bool is_sized_view(const Node& node) {
    return node.op != nullptr && node.op->data_dependent && is_view(node.op->role);
  }

  // Finds the sizes of such a view ahead of its step, if the offsets exist. Otherwise a loop over
  // segments would infer the rest of the graph again for each of them.
  bool reveal_current() {
    const Node& node = nodes_[current_];
    if (!is_sized_view(node)) return false;
    const Value& batch = *values_[node.inputs[0]];
    const auto is_computed = [](const SegmentTablePtr& table) { return table->offsets != nullptr; };
    if (!std::ranges::all_of(batch.segments.all(), is_computed) ||
        std::ranges::count(batch.shape, kUnknown) > 0) {
      return false;
    }
    Value view = *values_[current_];
    node.op->run({*node.op, inputs_of(node, values_), node.attrs}, view);
    values_[current_] = share(std::move(view));
    is_revealed_.resize(nodes_.size());
    return is_revealed_[current_] = true;
  }

  // Infers again the nodes downstream of `revealed`, whose data-dependent sizes are now known. It
  // stops at the next node whose sizes need its step, which does the same once it has run. With -1,
  // it starts from the views that can be revealed before any step.
  void infer_after(int revealed) {
    std::vector<bool> stale(nodes_.size());
    if (revealed >= 0) stale[revealed] = true;
    for (current_ = revealed + 1; current_ < std::ssize(nodes_); ++current_) {
      const auto is_stale = [&stale](int input) { return stale[input]; };
      stale[current_] = std::ranges::any_of(nodes_[current_].inputs, is_stale);
      if (!stale[current_]) {
        stale[current_] = revealed < 0 && reveal_current();
        continue;
      }
      infer_current();
      stale[current_] = !nodes_[current_].op->data_dependent || reveal_current();
      if (!guard_holds()) {
        throw ValueError(
            "fuse: a size that depends on data differs from one that a module's where= says it "
            "equals.");
      }
    }
  }

  void run(const Step& step) {
    current_ = step.group.members[0].node;
    if (!step.parts.empty()) {
      run_product(step);
    } else if (step.program && fits(step.group)) {
      run_together(step);
    } else {
      for (const Member member : step.group.members) run_alone(member.node);
    }
    for (const int node : step.last_uses) release(values_[node]);
  }

  // Lets a value's memory go. Later steps may still ask for its shape.
  static void release(ValuePtr& value) {
    if (!value->buffer && !value->results) return;
    if (value.use_count() > 1) {
      value = share(spec_like(*value, value->dtype));
      return;
    }
    auto& own = const_cast<Value&>(*value);  // As `share` allows.
    own.buffer = nullptr;
    own.results = nullptr;
  }

  void run_product(const Step& step) {
    if (!step.program || !run_together(step)) {
      for (const Step& part : step.parts) run(part);
      return;
    }
    for (const Member member : step.group.members) {
      const Node& node = nodes_[member.node];
      if (is_view(node.op->role) && values_[node.inputs[0]]->buffer) run_alone(member.node);
    }
  }

  // Returns false if an epilogue does not suit the sizes.
  bool run_together(const Step& step) try {
    if (step.group.product >= 0) return launch_with_epilogue(recipe_.graph, step, values_);
    launch_step(step, values_);
    return true;
  } catch (MemoryError& error) {
    const Node& last = nodes_[step.group.members.back().node];
    error.add_context(std::string(label_of(*last.op, last.attrs)));
    throw;
  }

  void run_alone(int index) {
    current_ = index;
    const Node& node = nodes_[index];
    if (is_view(node.op->role) && node.op->run == nullptr) return infer_current();
    const Inputs inputs = inputs_of(node, values_);
    const std::int64_t total =
        node.op->run_with_total != nullptr ? expected_total(index) : kUnknown;
    const ValuePtr inferred = values_[index];
    values_[index] = total == kUnknown
                         ? apply(*node.op, inputs, node.attrs)
                         : share(node.op->run_with_total({*node.op, inputs, node.attrs}, total));
    if (!node.op->data_dependent) return;
    if (is_revealed_.empty() || !is_revealed_[index]) return infer_after(index);
    Value view = *values_[index];
    view.segments = inferred->segments;  // The tables that later nodes were inferred with.
    values_[index] = share(std::move(view));
  }

  // Whether the members still relate to the domain as they did in the trace. They may not if a size
  // that the ArgumentKey doesn't cover, such as a slice's, has become 1 and so broadcasts.
  bool fits(const Group& group) const {
    if (group.members.size() == 1) return true;
    const Dims& domain = values_[group.domain]->shape;
    return std::ranges::all_of(group.members, [&](Member member) {
      const Node& node = nodes_[member.node];
      if (node.op->role == Role::reduction) return values_[node.inputs[0]]->shape == domain;
      const Dims& shape = values_[member.node]->shape;
      if (member.extent == Extent::full) return shape == domain;
      return shape == shape_at(member.extent, domain, group.axes.value_or(0));
    });
  }

  const Recipe& recipe_;
  const std::vector<Node>& nodes_;
  Values values_;
  bool has_sized_views_ = false;
  std::vector<bool> is_revealed_;  // By node, once any is.
  int current_ = 0;                // The node to blame for an error.
};

}  // namespace

std::optional<Values> replay(const Recipe& recipe, std::span<const ValuePtr> arguments,
                             const Checkpoint& between_steps) {
  return Replay(recipe, arguments).run(between_steps);
}

}  // namespace serrate::detail
