// Selects keys by their rank.
#pragma once

#include "cpu/runtime/pool.hpp"
#include "program/order_statistics.hpp"

namespace serrate::detail::cpu {

void run_order_statistics(const OrderStatisticsLaunch& launch, Pool& pool);

}  // namespace serrate::detail::cpu
