// The sources of the select kernels (see kernels/select_ranked.h and kernels/select_radix.h).
#pragma once

#include "gpu/codegen/source.hpp"
#include "gpu/runtime/arguments.hpp"

namespace serrate::detail::gpu {

#include "gpu/select/kernels/select_arguments.h"

enum RankedSelectKernel : std::uint8_t { kRankLines, kMergeRanks };
Source ranked_select_source(int key_bytes, const Target& target = {});

enum RadixSelectKernel : std::uint8_t { kCountChunkDigits, kTallyChunks, kCompactLines };
Source radix_select_source(int key_bytes, const Target& target = {});

// It starts with kCountChunkDigits too.
enum OrderStatisticsKernel : std::uint8_t {
  kSurveyChunks = 1,
  kWriteStatistics,
  kWriteShortStatistics
};
Source order_statistics_source(int key_bytes, const Target& target = {});

}  // namespace serrate::detail::gpu
