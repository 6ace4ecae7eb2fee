#pragma once

#include <optional>

#include "cpu/runtime/pool.hpp"
#include "program/key_hasher.hpp"

namespace serrate::detail::cpu {

// KeyHasher::number.
std::optional<DistinctKeys> run_numbering(const NumberingLaunch& launch, Pool& pool);

}  // namespace serrate::detail::cpu
