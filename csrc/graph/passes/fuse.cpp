// The fuser. It visits nodes in graph order and starts a group with each. It then merges that group
// with those of the node's inputs (producer-consumer fusion) and of their other readers (sibling
// fusion), wherever one Program can hold both.
//
// Groups run in the order of their indices. A merged group takes the later index if no user of the
// earlier group lies between the two, or the earlier index if no input of the later one does.
// Otherwise they stay apart, so no cycle can form.
#include "graph/passes/fuse.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <set>
#include <utility>

#include "core/message.hpp"
#include "graph/passes/dataflow.hpp"
#include "graph/primitives.hpp"
#include "program/operand_budget.hpp"

namespace serrate::detail {
namespace {

constexpr std::size_t kMaxSiblings = 8;  // Recent readers of an input that a node tries to join.

class Fuser {
 public:
  explicit Fuser(const Graph& graph)
      : graph_(graph),
        flow_(graph),
        domain_class_(graph.nodes.size()),
        group_of_(graph.nodes.size(), -1),
        groups_(graph.nodes.size()) {
    std::iota(domain_class_.begin(), domain_class_.end(), 0);
    for (int node = 0; node < std::ssize(graph.nodes); ++node) {
      if (flow_.is_live(node) && graph.nodes[node].op != nullptr) link(node);
    }
  }

  std::vector<Group> run() {
    for (int node = 0; node < std::ssize(graph_.nodes); ++node) {
      if (flow_.is_computed(node) && graph_.nodes[node].op != nullptr) visit(node);
    }
    for (int index = 0; index < std::ssize(groups_); ++index) {
      groups_[index].stored = stored_members(groups_[index], index, index);
      groups_[index].stop = why_it_stops(index);
    }
    std::erase_if(groups_, [](const Group& group) { return group.members.empty(); });
    return std::move(groups_);
  }

 private:
  const Dims& shape(int node) const { return graph_.examples[node]->shape; }
  Role role(int node) const { return graph_.nodes[node].op->role; }

  SmallVector<int, 4> data_inputs(int node) const { return data_inputs_of(graph_.nodes[node]); }

  bool is(int node, const Primitive& op) const { return graph_.nodes[node].op == &op; }

  std::span<const int> inputs_from_memory(int node) const {
    const Node& reader = graph_.nodes[node];
    return std::span(reader.inputs).first(inputs_in_memory(*reader.op));
  }
  // The remaining inputs, which are read elementwise and so can be computed in the same step.
  std::span<const int> aligned_inputs(int node) const {
    return std::span(graph_.nodes[node].inputs).subspan(inputs_from_memory(node).size());
  }

  // Two example shapes may be equal by coincidence. Nodes in one class have equal shapes at every
  // replay.
  int class_of(int node) {
    while (domain_class_[node] != node) {
      node = domain_class_[node] = domain_class_[domain_class_[node]];
    }
    return node;
  }

  void link(int node) {
    for (const int input : aligned_inputs(node)) {
      const bool keeps_shape = role(node) == Role::pointwise || role(node) == Role::sweep;
      if (keeps_shape && graph_.examples[input]->form != Form::scalar &&
          shape(input) == shape(node)) {
        domain_class_[class_of(node)] = class_of(input);
      }
    }
  }

  void visit(int node) {
    const Node& added = graph_.nodes[node];
    Group& group = groups_[node];
    group_of_[node] = node;
    group.members = {{node}};
    if (role(node) == Role::relabel) return absorb_relabel(node);
    if (!is_fusible(role(node))) return;

    group.domain = node;
    if (role(node) != Role::pointwise) {
      group.domain = added.inputs[0];
      group.axes = added.attrs.as<AlongAttrs>().axes;
      if (role(node) == Role::reduction) group.members[0].extent = Extent::keepdims;
    }
    const std::vector<int> others = merge_candidates(node);
    if (role(node) == Role::pointwise && belongs_with_its_reduction(node, others)) {
      Group along = group;
      along.axes = reduced_along(node);
      if (gathers_fit(along, node, node)) group = std::move(along);
    }
    for (const int other : others) {
      if (added.is_rematerialized && !graph_.nodes[other].is_rematerialized)
        continue;  // It will merge with the reader that it was copied for.
      if (group_of_[other] != group_of_[node]) try_merge(group_of_[other], group_of_[node]);
    }
  }

  // The axes of the reduction that a node alone feeds, through a chain of elementwise ones.
  std::optional<AxisSet> reduced_along(int node) const {
    for (std::size_t chain = 0; chain < kMaxMembers && !flow_.is_output(node); ++chain) {
      std::set<int> readers;
      for (const int user : flow_.users(node)) {
        if (reads_data(user, node)) readers.insert(user);
      }
      if (readers.size() != 1) break;
      const int reader = *readers.begin();
      if (role(reader) == Role::reduction) return graph_.nodes[reader].attrs.as<AlongAttrs>().axes;
      if (role(reader) != Role::pointwise || shape(reader) != shape(node) ||
          !inputs_from_memory(reader).empty()) {
        break;
      }
      node = reader;
    }
    return {};
  }

  // Whether an elementwise node should wait for the reduction that it feeds. Joining an input's
  // group, which reduces along other axes, would force it through memory. Waiting pays only if it
  // needs nothing large from that group.
  bool belongs_with_its_reduction(int node, const std::vector<int>& others) const {
    const auto is_along_axes = [&](int other) {
      const Group& group = groups_[group_of_[other]];
      return group.axes && shape(group.domain) == shape(node);
    };
    if (std::ranges::none_of(others, is_along_axes)) return false;
    const std::optional<AxisSet> axes = reduced_along(node);
    const auto conflicts = [&](int other) {
      return group_of_[other] >= 0 && is_along_axes(other) &&
             groups_[group_of_[other]].axes != axes;
    };
    const auto is_costly = [&](int input) {
      return conflicts(input) && shape(input) == shape(node) && !is(input, kGatherRows) &&
             !is_made_of_smaller(graph_, input);
    };
    return axes && std::ranges::any_of(others, conflicts) &&
           std::ranges::none_of(data_inputs(node), is_costly);
  }

  // The nodes whose groups `node` should join: its inputs, latest first, then their other readers.
  std::vector<int> merge_candidates(int node) const {
    const auto inputs = aligned_inputs(node);
    std::vector<int> found(inputs.begin(), inputs.end());
    std::ranges::sort(found, [this](int a, int b) { return group_of_[a] > group_of_[b]; });
    for (const int input : data_inputs(node)) {
      if (shape(input) != shape(groups_[node].domain) || std::ranges::count(inputs, input) == 0) {
        continue;
      }
      const std::span<const int> users = flow_.users(input);
      const auto end = std::ranges::lower_bound(users, node);
      const auto count = std::min<std::ptrdiff_t>(kMaxSiblings, end - users.begin());
      // A reader that broadcasts the input has another shape, which can match only by chance.
      std::copy_if(end - count, end, std::back_inserter(found), [&](int reader) {
        return inputs_from_memory(reader).empty() &&
               (role(reader) != Role::pointwise || shape(reader) == shape(input));
      });
    }
    std::erase_if(found, [this](int other) {
      return group_of_[other] < 0 || groups_[group_of_[other]].domain < 0;
    });
    return found;
  }

  // The reduced extent that has this node's shape in a group, if any.
  std::optional<Extent> reduced_extent(const Group& group, int node) const {
    if (!group.axes) return {};
    for (const Extent extent : {Extent::keepdims, Extent::squeezed}) {
      if (shape(node) == shape_at(extent, shape(group.domain), *group.axes)) return extent;
    }
    return {};
  }

  void absorb_relabel(int node) {
    const int index = group_of_[graph_.nodes[node].inputs[0]];
    if (index < 0) return;
    if (const auto extent = reduced_extent(groups_[index], node)) {
      commit(joined(groups_[index], groups_[node], extent), index, node);
    }
  }

  // `target` plus the members of `other`, which take `extent` if one is given.
  static Group joined(Group target, const Group& other, std::optional<Extent> extent) {
    for (const Member member : other.members) {
      target.members.push_back({member.node, extent.value_or(member.extent)});
    }
    std::ranges::sort(target.members, {}, &Member::node);
    if (!target.axes) target.axes = other.axes;
    return target;
  }

  void try_merge(int a, int b) {
    if (groups_[a].members.size() + groups_[b].members.size() > kMaxMembers) return;
    // Elementwise work on the results of a reduction runs once per segment.
    for (const auto& [target, other] : {std::pair(a, b), std::pair(b, a)}) {
      if (groups_[other].axes) continue;
      const auto extent = reduced_extent(groups_[target], groups_[other].domain);
      if (extent && commit(joined(groups_[target], groups_[other], extent), a, b)) return;
    }
    if (same_domain(groups_[a], groups_[b]) && same_axes(groups_[a], groups_[b])) {
      commit(joined(groups_[a], groups_[b], {}), a, b);
    }
  }

  bool same_domain(const Group& a, const Group& b) {
    return class_of(a.domain) == class_of(b.domain);
  }
  static bool same_axes(const Group& a, const Group& b) {
    return !a.axes || !b.axes || a.axes == b.axes;
  }

  // Replaces the groups at `a` and `b` with `merged`, if that is valid.
  bool commit(Group merged, int a, int b) {
    const auto [early, late] = std::minmax(a, b);
    if (!edges_line_up(merged) || !gathers_fit(merged, a, b) || !within_limits(merged, a, b)) {
      return false;
    }
    const bool sinks = !has_user_between(early, late);
    if (!sinks && has_input_between(early, late)) return false;
    const int index = sinks ? late : early;
    for (const Member member : merged.members) group_of_[member.node] = index;
    groups_[sinks ? early : late] = {};
    groups_[index] = std::move(merged);
    return true;
  }

  bool has_user_between(int early, int late) const {
    return std::ranges::any_of(groups_[early].members, [&](Member member) {
      return any_between(flow_.dependents(member.node), early, late);
    });
  }
  bool has_input_between(int early, int late) const {
    return std::ranges::any_of(groups_[late].members, [&](Member member) {
      return any_between(flow_.dependencies(member.node), early, late);
    });
  }
  bool any_between(std::span<const int> nodes, int early, int late) const {
    return std::ranges::any_of(
        nodes, [&](int node) { return group_of_[node] > early && group_of_[node] < late; });
  }

  // Whether every edge inside the group pairs the same elements in the Program as under
  // broadcasting, which aligns shapes from the right.
  bool edges_line_up(const Group& group) const {
    if (!group.axes) return true;
    const bool axes_lead = (*group.axes & (*group.axes + 1)) == 0;
    for (const Member user : group.members) {
      const Extent reads = reading_extent(graph_, user);
      for (const int input : data_inputs(user.node)) {
        const auto made = std::ranges::lower_bound(group.members, input, {}, &Member::node);
        if (made == group.members.end() || made->node != input) continue;
        if (made->extent == Extent::full && reads != Extent::full) return false;
        if (made->extent == Extent::squeezed && reads != Extent::squeezed && !axes_lead &&
            role(user.node) != Role::relabel) {
          return false;
        }
      }
    }
    return true;
  }

  // Whether the group's gathers can run in one launch. Their sources and ids must come from earlier
  // steps, and the ids must select either whole rows of the launch or whole segments.
  bool gathers_fit(const Group& group, int a, int b) const {
    std::optional<AxisSet> axes = group.axes;
    for (const Member member : group.members) {
      for (const int input : inputs_from_memory(member.node)) {
        if (group_of_[input] == a || group_of_[input] == b) return false;
      }
      if (!is(member.node, kGatherRows)) continue;
      const auto leading = std::ssize(shape(graph_.nodes[member.node].inputs[1]));
      if (!axes) axes = first_axes(leading);
      const AxisSet first = *axes & -*axes;
      const AxisSet end = *axes + first;  // One bit, if the axes are consecutive.
      const bool picks_segments =
          end == only(std::ssize(shape(member.node))) && first >= only(leading);
      if (member.extent != Extent::full || (end != only(leading) && !picks_segments)) return false;
    }
    return true;
  }

  // Whether one of the node's users takes more than its shape. It may have thousands of inputs.
  bool reads_data(int user, int node) const {
    const Node& reader = graph_.nodes[user];
    const int like = reader.op->shape_only;
    return like < 0 || reader.inputs[like] != node || std::ranges::count(reader.inputs, node) > 1;
  }

  // The first node outside the groups at `a` and `b` that reads this one's elements, or -1.
  int outside_user(int node, int a, int b) const {
    for (const int user : flow_.users(node)) {
      if (group_of_[user] != a && group_of_[user] != b && reads_data(user, node)) return user;
    }
    return -1;
  }

  std::vector<Member> stored_members(const Group& group, int a, int b) const {
    std::vector<Member> stored;
    for (const Member member : group.members) {
      if (flow_.is_output(member.node) || outside_user(member.node, a, b) >= 0)
        stored.push_back(member);
    }
    return stored;
  }

  // How many accumulators the node takes from a Program's limit.
  int accumulators(int node) const {
    if (!is(node, kReduce)) return 0;
    return info(graph_.nodes[node].attrs.as<AlongAttrs>().reducer).accumulators();
  }

  bool within_limits(const Group& group, int a, int b) const {
    std::set<std::pair<int, Extent>> loads;
    int scalars = 0;
    int reductions = 0;
    int scans = 0;
    const bool checks =
        std::ranges::any_of(group.members, [this](Member each) { return is(each.node, kCheck); });
    OperandBudget operands(std::ssize(stored_members(group, a, b)), checks);
    for (const Member member : group.members) {
      const auto inputs = data_inputs(member.node);
      reductions += accumulators(member.node);
      if (is(member.node, kScan)) ++scans;
      const std::size_t from_memory = inputs_from_memory(member.node).size();
      // Two gathers never share an operand, even if they read the same array.
      if (from_memory > 0) operands.add_input(is(member.node, kGatherRows));
      for (const int input : std::span(inputs).subspan(from_memory)) {
        if (graph_.examples[input]->form == Form::scalar) {
          ++scalars;
        } else if (group_of_[input] != a && group_of_[input] != b) {
          if (loads.emplace(input, reading_extent(graph_, member)).second) operands.add_input();
        }
      }
    }
    return operands.fits() && scalars <= kMaxScalars && reductions <= kMaxReductions &&
           (scans == 0 || scans + reductions == 1);
  }

  bool has_scan(const Group& group) const {
    return std::ranges::any_of(group.members, [this](Member each) { return is(each.node, kScan); });
  }

  std::string why_it_stops(int index) {
    const Group& group = groups_[index];
    for (const Member member : group.stored) {
      const int user = outside_user(member.node, index, index);
      if (user < 0) continue;
      const Group& next = groups_[group_of_[user]];
      const auto name = label_of(*graph_.nodes[user].op, graph_.nodes[user].attrs);
      if (group.domain < 0) return "it is not an elementwise op or a reduction";
      if (next.domain < 0 || std::ranges::count(inputs_from_memory(user), member.node) > 0) {
        return message(name, " needs its input in memory");
      }
      if (!same_domain(group, next)) return message(name, " works on another shape");
      if (!same_axes(group, next)) return message(name, " works along other axes");
      if (has_scan(group) || has_scan(next))
        return "a scan shares a step with no scan or reduction";
      return message(name, " waits for another step, or would make the kernel too large");
    }
    return "it gives the results";
  }

  const Graph& graph_;
  Dataflow flow_;
  std::vector<int> domain_class_;  // A union-find forest.
  std::vector<int> group_of_;      // By node; -1 for arguments and nodes not yet visited.
  std::vector<Group> groups_;      // In the order that they run.
};

}  // namespace

Dims shape_at(Extent extent, const Dims& domain, AxisSet axes) {
  if (extent == Extent::full) return domain;
  return extent == Extent::keepdims ? keepdims_shape(domain, axes) : squeezed(domain, axes);
}

Extent reading_extent(const Graph& graph, Member member) {
  return graph.nodes[member.node].op->role == Role::reduction ? Extent::full : member.extent;
}

std::vector<Group> fuse_nodes(const Graph& graph) { return Fuser(graph).run(); }

}  // namespace serrate::detail
