// Passes that keep a long segment's costly values for the later ones, such as softmax's weights.
#include <algorithm>
#include <map>
#include <set>

#include "cpu/interpreter/plan.hpp"

namespace serrate::detail::cpu {
namespace {

// Whether computing it takes longer than a trip to the second-level cache and back.
bool is_costly(const Program& program, const Step& step) {
  if (step.action != Action::apply) return false;
  const Op op = program.instructions[step.value].op;
  return info(op).rule == Rule::real || op == Op::pow;
}

// Drops the steps that nothing reads, and adds what the others read to `needed`.
void prune(Steps& steps, std::set<int>& needed) {
  for (auto i = std::ssize(steps) - 1; i >= 0; --i) {
    const Step& step = steps[i];
    if (step.value < 0 || step.kept || needed.contains(step.value)) {
      needed.insert(step.args.begin(), step.args.end());
    } else {
      steps.erase(steps.begin() + i);
    }
  }
}

}  // namespace

void offer_keeping(const Program& program, Plan& plan) {
  std::map<int, const LongPass*> first_pass;
  std::vector<LongPass> passes = plan.passes;
  for (LongPass& pass : passes) {
    for (Step& step : pass.tile) {
      if (!is_costly(program, step) || first_pass.emplace(step.value, &pass).second) continue;
      step = {
          .action = Action::recall, .level = Level::row, .size = step.size, .value = step.value};
    }
  }

  // From the last pass back, since only what is still recalled after pruning has to be kept.
  std::map<int, int> places;
  int bytes = 0;
  for (std::size_t left = passes.size(); left > 0; --left) {
    LongPass& pass = passes[left - 1];
    for (Step& step : pass.tile) {
      step.kept = step.action == Action::apply && places.contains(step.value);
    }
    std::set<int> needed;
    prune(pass.tile, needed);
    prune(pass.prepare, needed);
    for (Step& step : pass.tile) {
      if (step.action == Action::recall && places.emplace(step.value, bytes).second) {
        bytes += step.size;
      }
      if (step.action == Action::recall || step.kept) step.slot = places[step.value];
    }
  }
  if (bytes == 0) return;
  plan.keeping_passes = std::move(passes);
  plan.kept_elements = (kKeptHomes * kHomeBytes / bytes) & -kLineBytes;
}

}  // namespace serrate::detail::cpu
