#include "gpu/attention/tile_schedule.hpp"

#include <array>
#include <bit>
#include <optional>
#include <utility>

#include "core/caller.hpp"
#include "gpu/runtime/schedules.hpp"

namespace serrate::detail::gpu {

struct TileSchedules {
  struct Key {
    std::array<i64, sizeof(TileScheduleShape) / sizeof(i64)> shape;
    std::array<u64, 2> tables;  // The identities of the two sides, or 0 for one without offsets.

    bool operator==(const Key&) const = default;
  };

  // Enough for the passes of a few kinds of attention. The oldest makes room.
  std::array<std::pair<Key, BufferPtr>, 6> entries = {};
  std::size_t added = 0;
};

namespace {

BufferPtr list_tiles(Runtime& runtime, const Segmentation& own, const Segmentation& streamed,
                     const TileScheduleShape& shape, i64 tasks) {
  const ModulePtr module = runtime.module_for(nullptr, "tile schedule", tile_schedule_source);
  BufferPtr schedule = runtime.allocate(sizeof(TileCounts) + tasks * kTileTaskBytes);
  runtime.zero({schedule.get()}, sizeof(TileCounts));
  runtime.launch(*module, 0, divide_up(own.count, module->target.threads),
                 {by_value(shape), offsets_of(own), offsets_of(streamed), writes(schedule)});
  return schedule;
}

u64 identity_of(const Segmentation& side) {
  return side.segments != nullptr ? side.segments->identity.load() : 0;
}

bool changes_with_replays(const Segmentation& side) {
  return side.segments != nullptr && side.segments->is_captured;
}

}  // namespace

BufferPtr tile_schedule_for(Runtime& runtime, const Segmentation& own, const Segmentation& streamed,
                            const TileScheduleShape& shape, i64 tasks) {
  const SegmentTable* const keeper = own.segments != nullptr ? own.segments : streamed.segments;
  // A CUDA graph lists its own tiles, which exist only once it is launched.
  if (keeper == nullptr || changes_with_replays(own) || changes_with_replays(streamed) ||
      runtime.is_capturing()) {
    return list_tiles(runtime, own, streamed, shape, tasks);
  }
  const TileSchedules::Key key = {std::bit_cast<decltype(key.shape)>(shape),
                                  {identity_of(own), identity_of(streamed)}};
  std::unique_lock lock(keeper->mutex);
  std::shared_ptr<TileSchedules>& kept = schedules_of(*keeper).of_attention;
  if (!kept) kept = std::make_shared<TileSchedules>();
  for (const auto& [each, schedule] : kept->entries) {
    if (schedule && each == key) return schedule;
  }
  lock.unlock();  // Allocating may run another library's deleter. Threads that race add one each.
  std::optional<LastingMemory> lasting;
  if (!keeper->is_checked_on_device) lasting.emplace();  // Or the offsets too are a caller's.
  BufferPtr schedule = list_tiles(runtime, own, streamed, shape, tasks);
  lock.lock();
  const auto oldest =
      std::exchange(kept->entries[kept->added++ % kept->entries.size()], {key, schedule});
  lock.unlock();
  return schedule;
}

}  // namespace serrate::detail::gpu
