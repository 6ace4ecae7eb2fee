// Finds the passes that a long segment can do without, by taking their sums online in the pass
// before (see kernels/online_softmax.h).
#pragma once

#include <cstdint>
#include <optional>

#include "program/program.hpp"

namespace serrate::detail::gpu {

// A sum of exp(score - shift), where only the score changes by row. Both are instructions.
struct OnlineSum {
  int score;
  int shift;
};

std::optional<OnlineSum> online_sum(const Program& program, int reduction);

// Bit n is set if pass n only takes such sums, of scores that the pass before it has.
std::uint32_t online_passes(const Program& program);

constexpr bool is_online(std::uint32_t passes, std::int64_t pass) {
  return (passes >> pass & 1) != 0;
}

}  // namespace serrate::detail::gpu
