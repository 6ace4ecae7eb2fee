// Lists the tiles of a pass of attention (see kernels/tile_schedule.h).
#pragma once

#include "gpu/attention/source.hpp"
#include "gpu/runtime/runtime.hpp"

namespace serrate::detail::gpu {

// A schedule of this shape with room for `tasks`. Kernels only read it, so a segment table keeps
// its latest few, and the layers of a model share one.
BufferPtr tile_schedule_for(Runtime& runtime, const Segmentation& own, const Segmentation& streamed,
                            const TileScheduleShape& shape, i64 tasks);

}  // namespace serrate::detail::gpu
