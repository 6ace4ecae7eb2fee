// The compiler's driver: runs the passes, then emits a Program for each fused group.
#include "graph/recipe.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "core/message.hpp"
#include "graph/launch/strided_source.hpp"
#include "graph/primitives.hpp"
#include "graph/trace.hpp"

namespace serrate::detail {
namespace {

// A scalar's tag is its node. Those after the nodes are `kSourceWords` words for each.
constexpr int kSourceWords = StridedAxes::word_count(kMaxRank);

Term offset_in_source(const Graph& graph, int source, ProgramBuilder& builder, Term index) {
  const Value& example = *graph.examples[source];
  const int first = static_cast<int>(graph.nodes.size()) + source * kSourceWords;
  std::vector<Term> words(StridedAxes::word_count(example.rank() - example.ragged_axes()));
  for (int i = 0; i < std::ssize(words); ++i) words[i] = builder.scalar(first + i, DType::int64);
  return words.empty() ? index : strided_offset(builder, index, words);
}

void keep_strided_program(const Graph& graph, ProgramBuilder::Result result, Step& step) {
  if (std::ssize(result.scalar_tags) > kMaxScalars) return;
  step.strided_program = std::move(result.program);
  for (const int tag : result.scalar_tags) {
    const int word = tag - static_cast<int>(graph.nodes.size());
    step.strided_scalars.push_back(
        word < 0 ? StridedScalar{tag} : StridedScalar{word / kSourceWords, word % kSourceWords});
  }
}

// Writes a group's Program, or its strided one, and notes where its inputs come from.
void emit_program(const Graph& graph, Step& step, bool is_strided) {
  // An epilogue's Program is elementwise: its launch does the reducing.
  const bool is_epilogue = step.group.product >= 0;
  const auto level_at = [is_epilogue](Extent extent) {
    return is_epilogue || extent == Extent::full ? Level::row : Level::segment;
  };
  ProgramBuilder builder;
  std::vector<Load> loads;
  std::unordered_map<int, Term> made;
  const auto tag_of = [&loads](const Load& wanted) {
    const auto same = [&wanted](const Load& load) {
      return load.node == wanted.node && load.extent == wanted.extent &&
             load.is_gather_source == wanted.is_gather_source && load.ids == wanted.ids;
    };
    const auto tag = std::ranges::find_if(loads, same) - loads.begin();
    if (tag == std::ssize(loads)) loads.push_back(wanted);
    return static_cast<int>(tag);
  };
  const auto term_of = [&](int node, Member reader) {
    if (const auto found = made.find(node); found != made.end()) return found->second;
    const Value& example = *graph.examples[node];
    if (example.form == Form::scalar) return builder.scalar(node, example.dtype);
    const Extent extent = reading_extent(graph, reader);
    return builder.load(tag_of({node, reader.node, extent}), example.dtype, level_at(extent));
  };
  const auto emit = [&](Member member) {
    const Node& node = graph.nodes[member.node];
    const DType dtype = graph.examples[member.node]->dtype;
    if (member.node == step.group.product) {
      const int tag = tag_of({member.node, member.node, member.extent});
      return Term{builder.load(tag, compute_type(dtype), Level::row).instruction, dtype};
    }
    if (is_epilogue && (is_view(node.op->role) || node.op == &kReduce)) {
      return term_of(node.inputs[0], member);
    }
    Load source{node.inputs[0], member.node, member.extent, true};
    if (node.op == &kLookup) {
      Term index = term_of(node.inputs[1], member);
      if (is_strided) index = offset_in_source(graph, source.node, builder, index);
      return builder.lookup(tag_of(source), dtype, index);
    }
    if (node.op == &kGatherRows) {
      source.ids = node.inputs[1];
      return builder.load(tag_of(source), dtype, Level::row);
    }
    std::vector<Term> terms(node.inputs.size());
    for (int i = 0; i < std::ssize(terms); ++i) {
      if (i != node.op->shape_only) terms[i] = term_of(node.inputs[i], member);
    }
    if (node.op->role == Role::relabel) return terms[0];
    return node.op->emit({*node.op, inputs_of(node, graph.examples), node.attrs}, builder, terms);
  };

  for (const Member member : step.group.members) {
    builder.set_level(level_at(member.extent));
    made[member.node] = emit(member);
  }
  for (const Member member : step.group.stored) {
    if (is_epilogue && step.group.axes) {
      builder.store_for_reduction(made[member.node]);
    } else {
      builder.store(made[member.node], level_at(member.extent));
    }
  }

  ProgramBuilder::Result result = builder.finish();
  if (is_strided) return keep_strided_program(graph, std::move(result), step);
  step.program = std::move(result.program);
  step.scalars = std::move(result.scalar_tags);
  for (const int tag : result.input_tags) step.loads.push_back(loads[tag]);
}

Step make_step(const Graph& graph, Group group) {
  Step step = {.group = std::move(group)};
  if (step.group.domain >= 0) emit_program(graph, step, false);
  if (std::ranges::any_of(step.loads, &Load::is_looked_up)) emit_program(graph, step, true);
  for (Group& part : std::exchange(step.group.parts, {})) {
    step.parts.push_back(make_step(graph, std::move(part)));
  }
  return step;
}

// A model's layers have equal Programs. One copy stays in the processor's caches, and on the CPU
// is planned once.
void share_programs(std::vector<Step>& steps,
                    std::unordered_map<std::string_view, ProgramPtr>& by_key) {
  for (Step& step : steps) {
    if (step.program)
      step.program = by_key.try_emplace(step.program->key, step.program).first->second;
    share_programs(step.parts, by_key);
  }
}

void note_last_uses(Recipe& recipe) {
  const Graph& graph = recipe.graph;
  std::vector<bool> needed_later(graph.nodes.size());
  for (const int output : graph.outputs) needed_later[output] = true;
  for (auto i = std::ssize(recipe.steps) - 1; i >= 0; --i) {
    Step& step = recipe.steps[i];
    for (const Member member : step.group.members) {
      for (const int input : graph.nodes[member.node].inputs) {
        if (!needed_later[input] && graph.nodes[input].op != nullptr) {
          step.last_uses.push_back(input);
        }
        needed_later[input] = true;
      }
    }
  }
}

Graph simplified(const Graph& recorded) {
  Graph graph = defer_rounding(lower(recorded));
  eliminate_common_subexpressions(graph);
  return graph;
}

std::vector<Group> fuse_and_rematerialize(Graph& graph) {
  Graph masked = mask_unit_batch_sizes(graph);
  std::vector<Group> groups = fuse_nodes(masked);
  if (rematerialize(graph, groups)) {
    masked = mask_unit_batch_sizes(graph);
    groups = fuse_nodes(masked);
  }
  return fuse_epilogues(masked, std::move(groups));
}

Kernel describe(const Graph& graph, const Group& group) {
  Kernel kernel{.stop = group.stop};
  for (const Member member : group.members) {
    const Node& node = graph.nodes[member.node];
    if (!is_view(node.op->role)) kernel.ops.emplace_back(label_of(*node.op, node.attrs));
  }
  const int covered = group.domain >= 0 ? group.domain : group.members[0].node;
  kernel.over = format_shape(graph.examples[covered]->shape);
  if (group.axes) kernel.over += " along " + format_axes(*group.axes);
  return kernel;
}

}  // namespace

void append_argument_key(ArgumentKey& argument_key, std::span<const ValuePtr> arguments) {
  for (const ValuePtr& argument : arguments) {
    AxisSet ones = 0;
    for (int axis = argument->first_trailing_axis(); axis < argument->rank(); ++axis) {
      if (argument->shape[axis] == 1) ones |= only(axis);
    }
    const auto field = [](auto value, int shift) {
      return static_cast<std::int64_t>(value) << shift;
    };
    argument_key.push_back(ones | field(argument->rank(), 32) | field(argument->dtype, 40) |
                           field(argument->form, 48) | field(argument->device.framework, 56));
    argument_key.push_back(argument->device.index | field(argument->untyped, 32) |
                           field(argument->ragged_axes(), 40));
  }
}

std::shared_ptr<Graph> record(const Traceable& function, std::span<const ValuePtr> arguments) {
  Tracer tracer;
  Values stand_ins;
  for (const ValuePtr& argument : arguments) stand_ins.push_back(tracer.argument(*argument));
  return tracer.finish(function(stand_ins));
}

RecipePtr make_recipe(const Traceable& function, std::span<const ValuePtr> arguments) {
  return make_recipe(*record(function, arguments));
}

RecipePtr make_recipe(const Graph& recorded) {
  const Untraced untraced;
  Recipe recipe{.graph = simplified(recorded)};
  for (Group& group : fuse_and_rematerialize(recipe.graph)) {
    recipe.steps.push_back(make_step(recipe.graph, std::move(group)));
  }
  std::unordered_map<std::string_view, ProgramPtr> programs;
  share_programs(recipe.steps, programs);
  note_last_uses(recipe);
  recipe.resemblances = find_twins(recipe.graph);
  recipe.graph.examples.clear();  // They would keep the example's segments alive.
  return std::make_shared<const Recipe>(std::move(recipe));
}

Plan explain(const Graph& recorded) {
  const Untraced untraced;
  Graph graph = simplified(recorded);
  Plan plan;
  for (const Group& group : fuse_and_rematerialize(graph)) {
    Kernel kernel = describe(graph, group);
    if (!kernel.ops.empty() && !group.stored.empty()) plan.kernels.push_back(std::move(kernel));
  }
  return plan;
}

}  // namespace serrate::detail
