// The CPU's Grouper. program/grouper.hpp says what each function is given.
#pragma once

#include <optional>

#include "cpu/runtime/pool.hpp"
#include "program/grouper.hpp"

namespace serrate::detail::cpu {

std::optional<DistinctKeys> run_numbering(const NumberingLaunch& launch, Pool& pool);
bool suits_group_gather(const GroupGatherLaunch& launch);
void run_group_gather(const GroupGatherLaunch& launch);

}  // namespace serrate::detail::cpu
