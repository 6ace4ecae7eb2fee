// Launches the prefix sum that turns lengths into offsets (see kernels/offsets.h).
#pragma once

#include "gpu/runtime/runtime.hpp"

namespace serrate::detail::gpu {

// The kernels of offsets and schedules.
ModulePtr length_module(Runtime& runtime);

// See Engine::make_offsets. It costs one small read-back.
LengthSummary make_offsets(Runtime& runtime, Memory lengths, std::int64_t count, Memory offsets);
// The same without waiting. The batch's LengthRange ends the buffer that it returns.
BufferPtr queue_offsets(Runtime& runtime, Memory lengths, i64 count, Memory offsets);

}  // namespace serrate::detail::gpu
