// The source of the kernels that turn lengths into offsets and schedules, and that check them.
#pragma once

#include "gpu/codegen/source.hpp"
#include "gpu/segment/schedule.hpp"

namespace serrate::detail::gpu {

#include "gpu/offsets/kernels/offsets_arguments.h"

enum LengthKernel : std::uint8_t { kMeasureLengths, kWriteOffsets, kBuildSchedule, kClearSchedule };
Source length_source(const Target& target = {});

enum TableKernel : std::uint8_t { kSmallTable, kWidenLengths, kCheckTable, kCompareTables, kSpoil };
Source table_source(const Target& target = {});

}  // namespace serrate::detail::gpu
