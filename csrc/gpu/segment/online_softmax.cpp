#include "gpu/segment/online_softmax.hpp"

#include <algorithm>

namespace serrate::detail::gpu {

std::optional<OnlineSum> online_sum(const Program& program, int reduction) {
  const Instruction& sum = program.instructions[reduction];
  if (sum.kind != Kind::reduce || sum.reducer != Reducer::sum) return {};
  const Instruction& weight = program.instructions[sum.args[0]];
  if (weight.kind != Kind::apply || weight.op != Op::exp) return {};
  const Instruction& gap = program.instructions[weight.args[0]];
  if (gap.kind != Kind::apply || gap.op != Op::subtract) return {};
  if (program.instructions[gap.args[1]].level == Level::row) return {};
  return OnlineSum{gap.args[0], gap.args[1]};
}

std::uint32_t online_passes(const Program& program) {
  // The last pass writes the rows.
  const bool stores_rows = std::ranges::count(program.stores, Level::row, &Store::level) > 0;
  const std::int64_t end = std::ssize(program.passes) - (stores_rows ? 1 : 0);
  std::uint32_t passes = 0;
  for (int pass = 1; pass < end; ++pass) {
    const auto can_move = [&](int reduction) {
      const std::optional<OnlineSum> sum = online_sum(program, reduction);
      return sum && std::ranges::count(program.passes[pass - 1].rows, sum->score) > 0;
    };
    if (!is_online(passes, pass - 1) &&
        std::ranges::all_of(program.passes[pass].reductions, can_move)) {
      passes |= 1U << pass;
    }
  }
  return passes;
}

}  // namespace serrate::detail::gpu
