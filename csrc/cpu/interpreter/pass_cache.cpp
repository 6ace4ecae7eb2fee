// The pass cache: a long segment's costly values, such as softmax's exponentials, are stored by the
// first pass that computes them and read back by later ones.
#include <algorithm>
#include <map>
#include <set>

#include "cpu/interpreter/plan.hpp"

namespace serrate::detail::cpu {
namespace {

// Whether recomputing it is slower than a round trip through L2.
bool is_costly(const Program& program, const KernelCall& call) {
  if (call.action != Action::apply) return false;
  const Op op = program.instructions[call.value].op;
  return info(op).rule == Rule::real || op == Op::pow;
}

// Removes dead calls, and adds the arguments of the live ones to `needed`.
void prune(KernelCalls& calls, std::set<int>& needed) {
  for (auto i = std::ssize(calls) - 1; i >= 0; --i) {
    const KernelCall& call = calls[i];
    if (call.value < 0 || call.cached || needed.contains(call.value)) {
      needed.insert(call.args.begin(), call.args.end());
    } else {
      calls.erase(calls.begin() + i);
    }
  }
}

}  // namespace

void plan_pass_cache(const Program& program, Plan& plan) {
  std::map<int, const LongPass*> first_pass;
  std::vector<LongPass> passes = plan.passes;
  for (LongPass& pass : passes) {
    for (KernelCall& call : pass.tile) {
      if (!is_costly(program, call) || first_pass.emplace(call.value, &pass).second) continue;
      call = {.action = Action::load_cached,
              .level = Level::row,
              .size = call.size,
              .value = call.value};
    }
  }

  // Backwards, since a value is cached only if a load of it survives the pruning of later passes.
  std::map<int, int> offsets;
  int bytes = 0;
  for (std::size_t left = passes.size(); left > 0; --left) {
    LongPass& pass = passes[left - 1];
    for (KernelCall& call : pass.tile) {
      call.cached = call.action == Action::apply && offsets.contains(call.value);
    }
    std::set<int> needed;
    prune(pass.tile, needed);
    prune(pass.prepare, needed);
    for (KernelCall& call : pass.tile) {
      if (call.action == Action::load_cached && offsets.emplace(call.value, bytes).second) {
        bytes += call.size;
      }
      if (call.action == Action::load_cached || call.cached) call.slot = offsets[call.value];
    }
  }
  if (bytes == 0) return;
  plan.caching_passes = std::move(passes);
  plan.pass_cache_elements = (kPassCacheSlots * kScratchSlotBytes / bytes) & -kLineBytes;
}

}  // namespace serrate::detail::cpu
