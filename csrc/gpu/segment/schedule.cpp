#include "gpu/segment/schedule.hpp"

#include <algorithm>
#include <bit>

#include "core/caller.hpp"
#include "core/message.hpp"
#include "gpu/offsets/launch.hpp"
#include "gpu/offsets/source.hpp"
#include "gpu/runtime/schedules.hpp"

namespace serrate::detail::gpu {
namespace {

static_assert(kChunkRows <= kMediumRows, "a long segment has at least two chunks");
static_assert(std::has_single_bit(static_cast<unsigned>(kMergeFan)));

constexpr i64 kMaxClaimed = 0xffffffff;  // Some devices have only 32-bit atomics.

// With no list, every segment gets a team, which leaves at once unless the segment is medium. That
// wastes little if segments are few, or mostly not short.
bool lists_mediums(const SegmentTable& table) {
  constexpr i64 kFewSegments = 1024;
  if (!table.is_checked_on_device && table.max_length > kMediumRows) return true;
  return table.count > kFewSegments && table.total / table.count < 2 * kShortRows;
}

Schedule equal_lengths(i64 count, i64 length) {
  if (length <= kMediumRows) return {.counts = {.mediums = count}};
  const i64 chunks = divide_up(length, kChunkRows);
  return {.counts = {.chunks = count * chunks, .groups = count * divide_up(chunks, kMergeFan)}};
}

Schedule build_schedule(Runtime& runtime, const SegmentTable& table) {
  const LastingMemory lasting;
  const ScheduleCounts room = schedule_room(table);
  Schedule schedule = schedule_at(runtime.allocate(schedule_bytes(room)), 0, room, table);
  queue_schedule(runtime, table, room, {schedule.buffer.get()});
  if (current_caller() == nullptr) {
    runtime.read(&schedule.counts, {schedule.buffer.get()}, sizeof schedule.counts);
  }
  return schedule;
}

}  // namespace

// The worst case is far smaller than the rows themselves.
ScheduleCounts schedule_room(const SegmentTable& table) {
  const i64 mediums =
      lists_mediums(table) ? std::min(table.count, table.total / (kShortRows + 1)) : 0;
  const i64 longs =
      table.length_bound() > kMediumRows ? std::min(table.count, table.total / kMediumRows) : 0;
  const i64 chunks = longs > 0 ? table.total / kChunkRows + longs : 0;
  if (std::max(mediums, chunks) > kMaxClaimed) {
    fail<ValueError>("a batch of ", table.total, " rows in ", table.count,
                     " segments is too large to schedule: a GPU lists at most ", kMaxClaimed,
                     " chunks");
  }
  return {mediums, chunks, chunks / kMergeFan + longs};
}

i64 schedule_bytes(ScheduleCounts room) {
  return i64{sizeof room} + room.mediums * i64{sizeof(i64)} +
         (room.chunks + room.groups) * i64{sizeof(Task)};
}

Schedule schedule_at(BufferPtr buffer, i64 offset, ScheduleCounts room, const SegmentTable& table) {
  const auto after = [&](ScheduleCounts earlier) {
    return Memory{buffer.get(), offset + schedule_bytes(earlier)};
  };
  Schedule schedule = {.counts = room,
                       .mediums = after({}),
                       .chunks = after({room.mediums}),
                       .groups = after({room.mediums, room.chunks})};
  if (!lists_mediums(table)) {
    schedule.mediums = {};
    schedule.counts.mediums = table.count;
  }
  schedule.buffer = std::move(buffer);
  return schedule;
}

void queue_schedule(Runtime& runtime, const SegmentTable& table, ScheduleCounts room,
                    Memory memory) {
  const ModulePtr module = length_module(runtime);
  const i64 part = i64{module->target.threads} * kScheduleRounds;
  if (table.is_checked_on_device || current_caller() != nullptr) {
    const i64 blocks = divide_up(schedule_bytes(room) / i64{sizeof(i64)}, part);
    const i64 threads = blocks * module->target.threads;
    runtime.launch(*module, kClearSchedule, blocks,
                   {by_value(room), by_value(threads), writes(memory)});
  } else {
    // The host reads the counts, so no team gets an unused entry.
    runtime.zero(memory, sizeof room);
  }
  runtime.launch(*module, kBuildSchedule, divide_up(table.count, part),
                 {by_value(table.count), by_value(room), reads(table.offsets), writes(memory)});
}

Schedule schedule_for(Runtime& runtime, const Segmentation& batch) {
  const SegmentTable* table = batch.segments;
  if (batch.max_length() <= kShortRows) return {};
  if (table == nullptr) return equal_lengths(batch.count, batch.length);
  if (!table->is_checked_on_device && !lists_mediums(*table)) {
    return {.counts = {.mediums = table->count}};
  }

  {
    const std::scoped_lock lock(table->mutex);
    if (const auto& kept = schedules_of(*table).of_segments) return *kept;
  }
  if (runtime.is_capturing()) return build_schedule(runtime, *table);
  // Built outside the lock, since it waits for the device. Threads that race build equal ones.
  const auto schedule = std::make_shared<Schedule>(build_schedule(runtime, *table));
  const std::scoped_lock lock(table->mutex);
  if (auto& kept = schedules_of(*table).of_segments; !kept) kept = schedule;
  return *schedule;
}

}  // namespace serrate::detail::gpu
