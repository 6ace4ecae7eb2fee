// Sorts a batch's segments into short, medium and long ones, for the segment and sort families (see
// kernels/schedule.h).
#pragma once

#include "gpu/runtime/runtime.hpp"

namespace serrate::detail::gpu {

#include "gpu/segment/kernels/segment_arguments.h"

struct Schedule {
  ScheduleCounts counts = {};  // Only bounds, if the host has not read them.
  BufferPtr buffer;            // Holds the lists.
  Memory mediums;              // Null if teams are offered every segment.
  Memory chunks;               // These two are null if all lengths are equal.
  Memory groups;
};

// The most entries that a table's lists can need, and the bytes of a schedule with that room.
ScheduleCounts schedule_room(const SegmentTable& table);
i64 schedule_bytes(ScheduleCounts room);
// The schedule at `offset` in `buffer`, with a team for every entry that it has room for.
Schedule schedule_at(BufferPtr buffer, i64 offset, ScheduleCounts room, const SegmentTable& table);

// Clears the schedule at `memory`, and lists the table's segments in it.
void queue_schedule(Runtime& runtime, const SegmentTable& table, ScheduleCounts room,
                    Memory memory);

// Cached in the segment table. Building one costs a small read-back, except in a CallerScope.
Schedule schedule_for(Runtime& runtime, const Segmentation& batch);

}  // namespace serrate::detail::gpu
