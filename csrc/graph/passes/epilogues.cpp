// Epilogue fusion, which runs on the fuser's groups. Each float product takes over work from the
// groups that read it:
//
// - a view that only adds or removes the segments, and a group that is all elementwise;
// - a sum, max or min over the innermost ragged axis, if nothing else needs the product;
// - else the first elementwise ops of a group, where that saves memory traffic.
//
// What it takes is remembered as separate parts, for the launches that an epilogue does not suit.
#include <algorithm>
#include <set>
#include <utility>

#include "graph/passes/dataflow.hpp"
#include "graph/passes/fuse.hpp"
#include "graph/primitives.hpp"
#include "program/operand_budget.hpp"

namespace serrate::detail {
namespace {

using Nodes = std::set<int>;

constexpr const char* kStop = "what follows cannot join its epilogue, or would save nothing there";

Nodes nodes_of(const Group& group) {
  Nodes nodes;
  for (const Member member : group.members) nodes.insert(member.node);
  return nodes;
}

Nodes united(Nodes a, const Nodes& b) {
  a.insert(b.begin(), b.end());
  return a;
}

Nodes without(Nodes a, const Nodes& b) {
  std::erase_if(a, [&b](int node) { return b.contains(node); });
  return a;
}

class EpilogueFuser {
 public:
  EpilogueFuser(const Graph& graph, std::vector<Group> groups)
      : graph_(graph), flow_(graph), groups_(std::move(groups)), group_of_(graph.nodes.size(), -1) {
    number_groups();
  }

  std::vector<Group> run() && {
    for (int node = 0; node < std::ssize(graph_.nodes); ++node) {
      if (group_of_[node] < 0 || !takes_epilogue(node)) continue;
      while (grow(node)) {
      }
      Group& group = groups_[group_of_[node]];
      const auto computes = [this](int reader) { return is_fusible(op(reader).role); };
      if (group.product < 0 && std::ranges::any_of(readers(node), computes)) group.stop = kStop;
    }
    return std::move(groups_);
  }

 private:
  const Dims& shape(int node) const { return graph_.examples[node]->shape; }
  DType dtype(int node) const { return graph_.examples[node]->dtype; }
  const Primitive& op(int node) const { return *graph_.nodes[node].op; }
  SmallVector<int, 4> reads(int node) const { return data_inputs_of(graph_.nodes[node]); }

  void number_groups() {
    for (int index = 0; index < std::ssize(groups_); ++index) {
      for (const Member member : groups_[index].members) group_of_[member.node] = index;
    }
  }

  bool takes_epilogue(int node) const {
    return op(node).as_product != nullptr && is_float(dtype(node)) &&
           std::ranges::all_of(reads(node), [this](int input) { return shape(input).size() > 1; });
  }

  Nodes readers(int node) const {
    Nodes found;
    for (const int user : flow_.users(node)) {
      if (std::ranges::count(reads(user), node) > 0) found.insert(user);
    }
    return found;
  }

  // Takes work from one more group. Returns whether it could.
  bool grow(int product) {
    if (groups_[group_of_[product]].axes) return false;
    const Nodes own = nodes_of(groups_[group_of_[product]]);
    std::set<int> candidates;
    for (const int node : own) {
      for (const int reader : without(readers(node), own)) candidates.insert(group_of_[reader]);
    }
    return std::ranges::any_of(candidates, [&](int index) {
      const Nodes taken = choose(product, own, groups_[index]);
      return !taken.empty() && fits(united(own, taken)) && take(product, index, taken);
    });
  }

  // The members of `group` that should join `own`, which are the product's.
  Nodes choose(int product, const Nodes& own, const Group& group) const {
    Nodes all = nodes_of(group);
    if (group.product >= 0) return {};
    if (group.domain < 0) return op(*all.begin()).keeps_rows ? all : Nodes{};

    const Nodes elementwise = elementwise_start(own, group);
    if (elementwise == all) return all;
    for (const int node : all) {
      if (!can_reduce(product, node)) continue;
      const int input = reads(node)[0];
      if (!own.contains(input) && !elementwise.contains(input)) continue;
      const Nodes taken = with_finish(with_ancestors(node, all), node, all);
      const Nodes kept = stored(united(own, taken));
      if (kept.size() == 1 && *kept.begin() >= node) return taken;
    }

    Nodes best;
    std::int64_t least = traffic(own, group) + traffic(all, group);
    for (const int node : elementwise) {
      Nodes taken = with_ancestors(node, all);
      if (std::ranges::none_of(taken, [&](int each) { return reads_any(each, own); })) continue;
      const std::int64_t bytes =
          traffic(united(own, taken), group) + traffic(without(all, taken), group);
      if (bytes >= least) continue;
      least = bytes;
      best = std::move(taken);
    }
    return best;
  }

  bool reads_any(int node, const Nodes& nodes) const {
    return std::ranges::any_of(reads(node), [&](int input) { return nodes.contains(input); });
  }

  // The members that an epilogue could compute: elementwise ones that broadcast nothing of `own`,
  // and come before anything else in the group.
  Nodes elementwise_start(const Nodes& own, const Group& group) const {
    Nodes found;
    for (const auto& [node, extent] : group.members) {
      bool suits = extent == Extent::full && op(node).role == Role::pointwise &&
                   inputs_in_memory(op(node)) == 0 && &op(node) != &kCheck;
      for (const int input : reads(node)) {
        if (own.contains(input) && shape(input) != shape(node)) suits = false;
        if (group_of_[input] == group_of_[node] && !found.contains(input)) suits = false;
      }
      if (suits) found.insert(node);
    }
    return found;
  }

  bool can_reduce(int product, int node) const {
    if (&op(node) != &kReduce) return false;
    const auto attrs = graph_.nodes[node].attrs.as<AlongAttrs>();
    const Value& rows = *graph_.examples[reads(node)[0]];
    const bool folds = attrs.reducer == Reducer::sum || attrs.reducer == Reducer::max ||
                       attrs.reducer == Reducer::min;
    return folds && rows.is_ragged() && attrs.axes == only(rows.ragged_axes()) &&
           rows.rank() == rows.first_trailing_axis() + 1 &&
           compute_type(rows.dtype) == compute_type(dtype(product));
  }

  Nodes with_ancestors(int node, const Nodes& among) const {
    Nodes found = {node};
    for (auto each = among.rbegin(); each != among.rend(); ++each) {
      if (!found.contains(*each)) continue;
      for (const int input : reads(*each)) {
        if (among.contains(input)) found.insert(input);
      }
    }
    return found;
  }

  // Adds what only stores a reduction's result: its rounding, and views of it.
  Nodes with_finish(Nodes taken, int reduction, const Nodes& among) const {
    Nodes results = {reduction};
    for (const int node : among) {
      if (!reads_any(node, results)) continue;
      const int input = reads(node)[0];
      const bool rounds =
          &op(node) == &kCast &&
          graph_.nodes[node].attrs.as<CastAttrs>().rounding == CastRounding::deferred &&
          input == reduction && readers(input).size() == 1 && !flow_.is_output(input);
      if (rounds || op(node).role == Role::relabel) results.insert(node);
    }
    return united(std::move(taken), results);
  }

  bool is_needed_outside(int node, const Nodes& nodes) const {
    return flow_.is_output(node) || !without(readers(node), nodes).empty();
  }

  // What an epilogue of these nodes writes. A view shares the memory of its source.
  Nodes stored(const Nodes& nodes) const {
    Nodes found;
    for (int node : nodes) {
      if (!is_needed_outside(node, nodes)) continue;
      while (is_view(op(node).role) && nodes.contains(reads(node)[0])) node = reads(node)[0];
      found.insert(node);
    }
    return found;
  }

  // What the Program of these nodes reads from outside, scalars included.
  Nodes loaded(const Nodes& nodes) const {
    Nodes found;
    for (const int node : nodes) {
      if (!is_fusible(op(node).role)) continue;
      for (const int input : reads(node)) found.insert(input);
    }
    return without(std::move(found), nodes);
  }

  // The bytes that a step of these nodes moves for each element of the group's domain.
  std::int64_t traffic(const Nodes& nodes, const Group& group) const {
    const Dims rows = flat(*graph_.examples[group.domain]).shape;
    std::int64_t bytes = 0;
    for (const int node : united(loaded(nodes), stored(nodes))) {
      const bool is_large =
          shape(node) == shape(group.domain) || flat(*graph_.examples[node]).shape == rows;
      if (is_large) bytes += size_of(dtype(node));
    }
    return bytes;
  }

  bool fits(const Nodes& nodes) const {
    OperandBudget operands(std::ssize(stored(nodes)), false);
    operands.add_input();  // The product has a slot too.
    int scalars = 0;
    for (const int input : loaded(nodes)) {
      if (graph_.examples[input]->form == Form::scalar) {
        ++scalars;
      } else {
        operands.add_input();
      }
    }
    return nodes.size() <= kMaxMembers && operands.fits() && scalars <= kMaxScalars;
  }

  // The members of a group that are among `nodes`, as a group of their own.
  Group part_of(const Group& group, const Nodes& nodes) const {
    Group part = {.domain = group.domain, .axes = group.axes, .stop = group.stop};
    for (const Member member : group.members) {
      if (!nodes.contains(member.node)) continue;
      part.members.push_back(member);
      if (is_needed_outside(member.node, nodes)) part.stored.push_back(member);
    }
    return part;
  }

  // Moves `taken` from the group at `index` to the product's, which then runs as soon as all its
  // inputs exist. That is impossible if one of those needs the product first.
  bool take(int product, int index, const Nodes& taken) {
    const int from = group_of_[product];
    const Nodes own = nodes_of(groups_[from]);
    const Nodes merged = united(own, taken);
    int after = from;
    for (const int node : taken) {
      for (const int earlier : flow_.dependencies(node)) {
        if (!merged.contains(earlier)) after = std::max(after, group_of_[earlier]);
      }
    }
    const auto runs_too_soon = [&](int later) {
      return !merged.contains(later) && group_of_[later] >= 0 && group_of_[later] <= after;
    };
    for (const int node : merged) {
      if (std::ranges::any_of(flow_.dependents(node), runs_too_soon)) return false;
    }

    Group rest = part_of(groups_[index], without(nodes_of(groups_[index]), taken));
    Group part = part_of(groups_[index], taken);
    if (std::ranges::none_of(taken, [this](int node) { return &op(node) == &kReduce; })) {
      part.axes.reset();
    }
    Group group = extended(std::exchange(groups_[from], {}), product, std::move(part));
    if (!rest.members.empty()) group.stop = kStop;
    groups_[index] = std::move(rest);
    groups_.insert(groups_.begin() + after + 1, std::move(group));
    std::erase_if(groups_, [](const Group& each) { return each.members.empty(); });
    number_groups();
    return true;
  }

  Group extended(Group group, int product, Group part) const {
    if (group.product < 0) group.parts = {group};
    group.product = product;
    group.members.insert(group.members.end(), part.members.begin(), part.members.end());
    std::ranges::sort(group.members, {}, &Member::node);
    if (part.domain >= 0) {
      group.domain = part.domain;
      group.axes = part.axes;
      group.stop = part.stop;
    }
    group.parts.push_back(std::move(part));
    const Nodes kept = stored(nodes_of(group));
    group.stored = group.members;
    std::erase_if(group.stored, [&kept](Member member) { return !kept.contains(member.node); });
    return group;
  }

  const Graph& graph_;
  Dataflow flow_;
  std::vector<Group> groups_;  // In the order that they run.
  std::vector<int> group_of_;  // By node; -1 for one that is not computed.
};

}  // namespace

std::vector<Group> fuse_epilogues(const Graph& graph, std::vector<Group> groups) {
  const auto is_product = [](const Node& node) {
    return node.op != nullptr && node.op->as_product != nullptr;
  };
  if (std::ranges::none_of(graph.nodes, is_product)) return groups;
  return EpilogueFuser(graph, std::move(groups)).run();
}

}  // namespace serrate::detail
