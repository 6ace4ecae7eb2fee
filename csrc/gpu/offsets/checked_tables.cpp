#include "gpu/offsets/checked_tables.hpp"

#include <algorithm>

#include "gpu/offsets/launch.hpp"
#include "gpu/offsets/source.hpp"
#include "gpu/runtime/schedules.hpp"

namespace serrate::detail::gpu {
namespace {

// For more, one block takes longer than five more launches.
constexpr i64 kMaxSmallCount = 4096;

ModulePtr table_module(Runtime& runtime) {
  return runtime.module_for(nullptr, "tables",
                            [](const Target& target) { return table_source(target); });
}

}  // namespace

void fill_table(Runtime& runtime, SegmentTable& table, const TableSource& source) {
  const ModulePtr module = table_module(runtime);
  const TableShape shape = {.count = table.count,
                            .total = table.total,
                            .limit = source.limit,
                            .is_int32 = source.is_int32 ? 1 : 0,
                            .is_offsets = source.is_offsets ? 1 : 0,
                            .room = schedule_room(table)};
  const i64 head = (table.count + 1 + kTableStatusWords) * i64{sizeof(i64)};
  table.offsets = runtime.allocate(head + schedule_bytes(shape.room));
  schedules_of(table).of_segments =
      std::make_shared<Schedule>(schedule_at(table.offsets, head, shape.room, table));
  const Arguments common = {by_value(shape), reads(source.numbers), reads(source.inherited),
                            writes(table.offsets), runtime.faults().argument()};
  if (table.count <= kMaxSmallCount) return runtime.launch(*module, kSmallTable, 1, common);

  const i64 blocks = divide_up(table.count, module->target.threads);
  const BufferPtr lengths = runtime.allocate(table.count * sizeof(i64));
  runtime.launch(*module, kWidenLengths, blocks,
                 {by_value(shape), reads(source.numbers), writes(lengths)});
  const BufferPtr ranges =
      queue_offsets(runtime, {lengths.get()}, table.count, {table.offsets.get()});
  const Memory range = {ranges.get(), static_cast<i64>(ranges->bytes - sizeof(LengthRange))};
  runtime.launch(*module, kCheckTable, blocks, join(common, {reads(range)}));
  queue_schedule(runtime, table, shape.room, {table.offsets.get(), head});
}

BufferPtr compare_tables(Runtime& runtime, const SegmentTable& a, const SegmentTable& b) {
  const ModulePtr module = table_module(runtime);
  BufferPtr flag = runtime.allocate(sizeof(i64));
  runtime.zero({flag.get()}, sizeof(i64));
  runtime.launch(*module, kCompareTables,
                 divide_up(std::max<i64>(a.count, 1), module->target.threads),
                 {by_value(a.count), reads(a.offsets), reads(b.offsets), writes(flag),
                  runtime.faults().argument()});
  return flag;
}

void spoil(Runtime& runtime, std::span<const Memory> flags, std::span<Buffer* const> buffers) {
  // It nearly always has nothing to do, so its grid is small.
  constexpr i64 kBlocks = 8;
  const ModulePtr module = table_module(runtime);
  for (std::size_t flag = 0; flag < flags.size(); flag += kSpoilFan) {
    for (std::size_t buffer = 0; buffer < buffers.size(); buffer += kSpoilFan) {
      SpoilShape shape = {.threads = kBlocks * module->target.threads};
      Arguments arguments = {by_value(shape)};
      for (std::size_t i = flag; i < flag + kSpoilFan; ++i) {
        arguments.push_back(reads(i < flags.size() ? flags[i] : Memory{}));
      }
      for (std::size_t i = 0; i < kSpoilFan; ++i) {
        Buffer* const each = buffer + i < buffers.size() ? buffers[buffer + i] : nullptr;
        if (each != nullptr) shape.halves[i] = static_cast<i64>(each->bytes / 2);
        arguments.push_back(writes(Memory{each}));
      }
      runtime.launch(*module, kSpoil, kBlocks, arguments);
    }
  }
}

}  // namespace serrate::detail::gpu
