// The schedules that a segment table keeps, so that later launches on it need not build them.
#pragma once

#include <memory>

#include "core/segment_table.hpp"

namespace serrate::detail::gpu {

struct Schedule;
struct TileSchedules;

// Each is null until its family first needs it.
struct Schedules {
  std::shared_ptr<const Schedule> of_segments;
  std::shared_ptr<TileSchedules> of_attention;
};

// The table's mutex must be held, unless no other thread has the table yet.
inline Schedules& schedules_of(const SegmentTable& table) {
  if (!table.schedule) table.schedule = std::make_shared<Schedules>();
  return *static_cast<Schedules*>(table.schedule.get());
}

}  // namespace serrate::detail::gpu
