// Launches the kernels on segment tables whose lengths the host never sees (see
// kernels/checked_tables.h). TableChecker describes each function.
#pragma once

#include <span>

#include "gpu/runtime/runtime.hpp"
#include "program/table_checker.hpp"

namespace serrate::detail::gpu {

void fill_table(Runtime& runtime, SegmentTable& table, const TableSource& source);
BufferPtr compare_tables(Runtime& runtime, const SegmentTable& a, const SegmentTable& b);
void spoil(Runtime& runtime, std::span<const Memory> flags, std::span<Buffer* const> buffers);

}  // namespace serrate::detail::gpu
