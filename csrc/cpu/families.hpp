// The kernel families of the CPU engine. program/launch.hpp says what each is given.
#pragma once

#include <cstdint>

#include "cpu/runtime/pool.hpp"
#include "program/attention.hpp"
#include "program/launch.hpp"
#include "program/nearest.hpp"
#include "program/search.hpp"
#include "program/select.hpp"
#include "program/window.hpp"

namespace serrate::detail::cpu {

void run_map(const MapLaunch& launch);
// The partial results of long segments come from `pool`.
void run_segments(const SegmentLaunch& launch, Pool& pool);
void run_windows(const WindowLaunch& launch, Pool& pool);
void run_mask(const MaskLaunch& launch);
void run_attention(const AttentionLaunch& launch, Pool& pool);
void run_nearest(const NearestLaunch& launch, Pool& pool);
void run_move(const MoveLaunch& launch);
void run_scatter(const ScatterLaunch& launch);
void run_sort(const SortLaunch& launch, Pool& pool);
void run_search(const SearchLaunch& launch);
void run_select(const SelectLaunch& launch, Pool& pool);
void run_order_statistics(const OrderStatisticsLaunch& launch, Pool& pool);
// For a launch with group sizes. It leaves the keys that are in no group out of the order.
void run_group_sort(const SortLaunch& launch, Pool& pool);
void run_leaders(const LeaderLaunch& launch, Pool& pool);
void run_scatter_add(const ScatterAddLaunch& launch, Pool& pool);
void run_matmul(const MatmulLaunch& launch);
LengthSummary sum_lengths(const std::int64_t* lengths, std::int64_t count, std::int64_t* offsets);

}  // namespace serrate::detail::cpu
