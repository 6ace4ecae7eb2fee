#include "gpu/sort/launch.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "gpu/offsets/launch.hpp"
#include "gpu/segment/schedule.hpp"
#include "gpu/sort/source.hpp"
#include "program/select.hpp"

namespace serrate::detail::gpu {
namespace {

// Where a block overtakes a warp, which writes each row to memory in every pass.
constexpr i64 kWarpSortRows = 640;
constexpr i64 kWarpArgsortRows = 320;

i64 blocks_for(const Module& module, i64 warps) {
  return divide_up(warps, module.target.threads / module.target.warp);
}

// `common` refers to `shape`.
void run_long_sort(Runtime& runtime, const Module& module, const Schedule& schedule,
                   SortShape& shape, const Arguments& common) {
  const bool is_listed = schedule.chunks.buffer != nullptr;
  const i64 blocks =
      is_listed ? schedule.counts.chunks : shape.count * divide_up(shape.length, kTileRows);
  const i64 entries = blocks << digit_bits(module.target);
  const BufferPtr counts = runtime.allocate(entries * sizeof(i64));
  const BufferPtr sums = runtime.allocate((entries + 1) * sizeof(i64));
  const BufferPtr needed = runtime.allocate(sizeof(std::uint32_t));
  runtime.zero({needed.get()}, sizeof(std::uint32_t));
  if (is_listed) runtime.zero({counts.get()}, counts->bytes);
  const Arguments arguments = join(common, {reads(schedule.chunks), writes(needed)});
  for (shape.pass = 0; shape.pass < shape.passes; ++shape.pass) {
    runtime.launch(module, kCountTiles, blocks, join(arguments, {writes(counts)}));
    queue_offsets(runtime, {counts.get()}, entries, {sums.get()});
    runtime.launch(module, kScatterTiles, blocks, join(arguments, {reads(sums)}));
  }
}

}  // namespace

void run(Runtime& runtime, const SortLaunch& sort) {
  const int size = size_of(sort.dtype);
  const bool keys_only = sort.sorted_keys.buffer != nullptr;
  const ModulePtr module = runtime.module_for(
      nullptr, message(keys_only ? "sort" : "argsort", size),
      [&](const Target& target) { return sort_source(size, keys_only, target); });
  // Loaded even if this batch can do without, so that no later lengths compile anything.
  length_module(runtime);
  const Schedule schedule = schedule_for(runtime, sort);
  const KeyOrder order(sort.dtype, sort.descending);
  SortShape shape = {.count = sort.count,
                     .length = sort.length,
                     .total = sort.total(),
                     .warps = schedule.counts.mediums,
                     .warp_rows = keys_only ? kWarpSortRows : kWarpArgsortRows,
                     .float_sign = order.has_magnitude ? order.sign : 0,
                     .integer_sign = order.has_magnitude ? 0 : order.sign,
                     .infinity = order.has_magnitude ? order.infinity : ~u64{0},
                     .flip = order.flip,
                     .passes = std::max<i64>(divide_up(sort.bits(), digit_bits(module->target)), 1),
                     .groups = sort.groups};
  // Copies of the batch, which the passes but the last write in turn.
  const i64 copies = sort.max_length() > kShortRows ? std::min<i64>(shape.passes - 1, 2) : 0;
  const auto room = [&](bool is_needed, i64 row_bytes) {
    return is_needed ? runtime.allocate(shape.total * row_bytes) : nullptr;
  };
  const BufferPtr spare = room(copies > 0, size);
  const BufferPtr sorted = room(!keys_only && (copies > 1 || sort.groups > 0), size);
  const BufferPtr positions = room(!keys_only && copies > 0, copies * i64{sizeof(std::uint32_t)});
  const Arguments common = {by_value(shape),
                            offsets_of(sort),
                            reads(sort.keys),
                            writes(spare),
                            keys_only ? writes(sort.sorted_keys) : writes(sorted),
                            writes(positions),
                            writes(sort.order)};

  const bool has_short = sort.segments != nullptr || sort.length <= kShortRows;
  const i64 warps = shape.warps + (has_short ? divide_up(sort.count, module->target.warp) : 0);
  if (warps > 0) {
    runtime.launch(*module, kSortSegments, blocks_for(*module, warps),
                   join(common, {reads(schedule.mediums)}));
  }
  if (stages_tiles(module->target) && shape.warps > 0 && sort.max_length() > shape.warp_rows) {
    runtime.launch(*module, kSortInBlocks, shape.warps, join(common, {reads(schedule.mediums)}));
  }
  if (schedule.counts.chunks > 0) run_long_sort(runtime, *module, schedule, shape, common);
  if (sort.groups > 0) {
    runtime.launch(*module, kMeasureGroups, divide_up(sort.groups, module->target.threads),
                   {by_value(shape), reads(sorted), writes(sort.group_sizes)});
  }
}

}  // namespace serrate::detail::gpu
