// In-place writes: recorded under a trace, and otherwise done at once.
#include "graph/writes.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/message.hpp"
#include "graph/device_checks.hpp"
#include "graph/memory.hpp"
#include "graph/recipe.hpp"
#include "graph/tape.hpp"
#include "graph/trace.hpp"

namespace serrate::detail {
namespace {

// Another library's view may have two elements at one address, as a sliding window does.
bool may_overlap_itself(const Value& value) {
  SmallVector<std::pair<std::int64_t, std::int64_t>, 4> axes;
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (value.shape[axis] > 1) axes.push_back({std::abs(value.strides[axis]), value.shape[axis]});
  }
  std::ranges::sort(axes);
  std::int64_t reached = 0;
  for (const auto& [stride, size] : axes) {
    if (stride <= reached) return true;
    reached += stride * (size - 1);
  }
  return false;
}

// Whether the call is one launch of the map family, whose result is like its first input.
bool maps_onto_first(const Call& call) {
  const Value& target = call.input(0);
  DeviceChecks checks;
  for (const ValuePtr& input : call.inputs) {
    check_real(label_of(call.op, call.attrs), *input);
    checks.note_input(*input);
    if (is_per_segment(*input, target)) return false;
  }
  const Value result = call.op.infer(call);
  return result.dtype == target.dtype && result.shape == target.shape && !checks.any();
}

}  // namespace

void check_writable(std::string_view op, const Value& value) {
  if (value.access != Mutability::writable) {
    fail<ValueError>(op, ": the array of shape ", format_shape(value.shape),
                     " is read-only, or a broadcast view. Write to a copy instead.");
  }
}

void overwrite(const ValuePtr& target, const ValuePtr& source) {
  Tape::before_write(target, *source);
  if (Tracer* tracer = Tracer::active()) {
    tracer->write(target, source);
  } else if (element_count(*target) > 0) {
    ++target->buffer->version;
    copy_into(*target, *source);
  }
  Tape::follow_as(target, *source);
}

bool try_apply_in_place(const Primitive& op, const Inputs& inputs, const Attrs& attrs) {
  const Call call{op, inputs, attrs};
  const auto is_claimed = [](const ValuePtr& input) { return input->claim.is_taken(); };
  if (is_tracing() || Tape::innermost() != nullptr || std::ranges::any_of(inputs, is_claimed) ||
      !maps_onto_first(call) || inputs[0]->access != Mutability::writable) {
    return false;
  }
  const Value target = flat(*inputs[0]);
  if (element_count(target) == 0 || may_overlap_itself(target)) return false;

  // A recipe's first nodes are its arguments, and one pointwise op reads nothing else.
  const RecipePtr recipe = eager_recipe(call);
  const Step& step = recipe->steps.at(0);
  SmallVector<Value, 2> loaded;
  for (const Load& load : step.loads) {
    const Value input = flat(*inputs[load.node]);
    const bool is_safe =
        are_same_elements(input, target) || !MemoryRange(input).overlaps(MemoryRange(target));
    loaded.push_back(is_safe ? input : copied(input));
  }
  SmallVector<const Value*, 2> operands;
  for (const Value& input : loaded) operands.push_back(&input);
  SmallVector<std::uint64_t, 2> scalars;
  for (const int node : step.scalars) scalars.push_back(inputs[node]->bits);
  ++target.buffer->version;
  run_map(*step.program, operands, std::array{&target}, scalars);
  return true;
}

}  // namespace serrate::detail
