// What the device derives from lengths: offsets (see kernels/offsets.h) and schedules (see
// kernels/schedule.h). Each costs one small read-back.
#include <algorithm>
#include <bit>

#include "core/message.hpp"
#include "gpu/engine.hpp"

namespace serrate::detail::gpu {
namespace {

static_assert(kChunkRows <= kMediumRows, "a long segment has at least two chunks");
static_assert(std::has_single_bit(static_cast<unsigned>(kMergeFan)));

constexpr i64 kMaxStretches = 1024;
constexpr i64 kMaxClaimed = 0xffffffff;  // Some devices have only 32-bit atomics.

// Offering every segment to a team wastes little if segments are few, or mostly not short.
bool needs_lists(const SegmentTable& table) {
  constexpr i64 kFewSegments = 1024;
  if (table.max_length > kMediumRows) return true;
  return table.count > kFewSegments && table.total / table.count < 2 * kShortRows;
}

Schedule equal_lengths(i64 count, i64 length) {
  if (length <= kMediumRows) return {.counts = {.mediums = count}};
  const i64 chunks = divide_up(length, kChunkRows);
  return {.counts = {.chunks = count * chunks, .groups = count * divide_up(chunks, kMergeFan)}};
}

}  // namespace

ModulePtr GpuEngine::length_module() {
  return module_for(nullptr, "lengths", [](const Target& target) { return length_source(target); });
}

BufferPtr GpuEngine::queue_offsets(Memory lengths, i64 count, Memory offsets) {
  const ModulePtr module = length_module();
  const i64 tile = i64{module->target.threads} * kScanRounds;
  const i64 stretch = tile * std::max<i64>(1, divide_up(count, tile * kMaxStretches));
  const i64 stretches = divide_up(count, stretch);
  BufferPtr ranges = allocate((stretches + 1) * sizeof(LengthRange));

  Arguments arguments = {by_value(count), by_value(stretch), reads(lengths), writes(ranges)};
  if (stretches > 0) launch(*module, kMeasureLengths, stretches, arguments);
  arguments.push_back(writes(offsets));
  launch(*module, kWriteOffsets, stretches + 1, arguments);
  return ranges;
}

LengthSummary GpuEngine::make_offsets(Memory lengths, std::int64_t count, Memory offsets) {
  const BufferPtr ranges = queue_offsets(lengths, count, offsets);
  LengthRange range = {};
  read(&range, {ranges.get(), static_cast<i64>(ranges->bytes - sizeof range)}, sizeof range);
  return {.total = range.total, .max_length = range.longest, .negative = range.shortest < 0};
}

Schedule GpuEngine::build_schedule(const SegmentTable& table) {
  // The lists are sized for the worst case, which is far smaller than the rows themselves.
  const i64 mediums = std::min(table.count, table.total / (kShortRows + 1));
  const i64 longs =
      table.max_length > kMediumRows ? std::min(table.count, table.total / kMediumRows) : 0;
  const i64 chunks = longs > 0 ? table.total / kChunkRows + longs : 0;
  if (std::max(mediums, chunks) > kMaxClaimed) {
    fail<ValueError>("a batch of ", table.total, " rows in ", table.count,
                     " segments is too large to schedule: a GPU lists at most ", kMaxClaimed,
                     " pieces");
  }
  Schedule schedule = {.mediums = allocate(mediums * sizeof(i64)),
                       .chunks = allocate(chunks * sizeof(Piece)),
                       .groups = allocate((chunks / kMergeFan + longs) * sizeof(Piece))};
  const BufferPtr counts = allocate(sizeof(ScheduleCounts));
  zero({counts.get()}, counts->bytes);
  const ModulePtr module = length_module();
  launch(*module, kBuildSchedule,
         divide_up(table.count, i64{module->target.threads} * kScheduleRounds),
         {by_value(table.count), reads(table.offsets), writes(counts), writes(schedule.mediums),
          writes(schedule.chunks), writes(schedule.groups)});
  read(&schedule.counts, {counts.get()}, counts->bytes);
  return schedule;
}

Schedule GpuEngine::schedule_for(const Segmentation& batch) {
  const SegmentTable* table = batch.segments;
  if (batch.max_length() <= kShortRows) return {};
  if (table == nullptr) return equal_lengths(batch.count, batch.length);
  if (!needs_lists(*table)) return {.counts = {.mediums = table->count}};

  {
    const std::scoped_lock lock(table->mutex);
    if (table->schedule) return *std::static_pointer_cast<Schedule>(table->schedule);
  }
  // Built outside the lock, since it waits for the device. Threads that race build equal ones.
  const auto schedule = std::make_shared<Schedule>(build_schedule(*table));
  const std::scoped_lock lock(table->mutex);
  if (!table->schedule) table->schedule = schedule;
  return *schedule;
}

}  // namespace serrate::detail::gpu
