#include "gpu/sort/launch.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "gpu/offsets/launch.hpp"
#include "gpu/segment/schedule.hpp"
#include "gpu/sort/source.hpp"

namespace serrate::detail::gpu {
namespace {

i64 blocks_for(const Module& module, i64 warps) {
  return divide_up(warps, module.target.threads / module.target.warp);
}

// `common` refers to `shape`.
void run_long_sort(Runtime& runtime, const Module& module, const Schedule& schedule,
                   SortShape& shape, const Arguments& common) {
  const i64 blocks = schedule.counts.chunks;
  const i64 entries = blocks << digit_bits(module.target);
  const BufferPtr counts = runtime.allocate(entries * sizeof(i64));
  const BufferPtr sums = runtime.allocate((entries + 1) * sizeof(i64));
  if (schedule.has_unused) runtime.zero({counts.get()}, counts->bytes);
  for (shape.pass = 0; shape.pass < shape.passes; ++shape.pass) {
    runtime.launch(module, kCountChunks, blocks,
                   join(common, {reads(schedule.chunks), writes(counts)}));
    queue_offsets(runtime, {counts.get()}, entries, {sums.get()});
    runtime.launch(module, kScatterChunks, blocks,
                   join(common, {reads(schedule.chunks), reads(sums)}));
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
  SortShape shape = {.count = sort.count,
                     .length = sort.length,
                     .warps = schedule.counts.mediums,
                     .is_float = is_float(sort.dtype) ? 1 : 0,
                     .sign = is_signed_integer(sort.dtype) ? u64{1} << (8 * size - 1) : 0,
                     .flip = sort.descending ? ~u64{0} : 0,
                     .passes = std::max<i64>(divide_up(sort.bits(), digit_bits(module->target)), 1),
                     .groups = sort.groups};
  // A key with its position is twice the size, and passes but the last write two copies in turn.
  const i64 copies = keys_only ? 1 : 2 * std::min<i64>(shape.passes - 1, 2);
  const BufferPtr items =
      runtime.allocate(sort.max_length() > kShortRows ? copies * sort.total() * size : 0);
  const Arguments common = {by_value(shape), offsets_of(sort), reads(sort.keys), writes(items),
                            writes(keys_only ? sort.sorted_keys : sort.order)};

  const bool has_short = sort.segments != nullptr || sort.length <= kShortRows;
  const i64 warps = shape.warps + (has_short ? divide_up(sort.count, module->target.warp) : 0);
  if (warps > 0) {
    runtime.launch(*module, kSortSegments, blocks_for(*module, warps),
                   join(common, {reads(schedule.mediums)}));
  }
  if (keys_only && stages_chunks(module->target) && shape.warps > 0 &&
      sort.max_length() > kWarpSortRows) {
    runtime.launch(*module, kSortInBlocks, shape.warps, join(common, {reads(schedule.mediums)}));
  }
  if (schedule.counts.chunks > 0) run_long_sort(runtime, *module, schedule, shape, common);
  if (sort.groups > 0) {
    runtime.launch(
        *module, kMeasureGroups, divide_up(sort.groups, module->target.threads),
        {by_value(shape), reads(sort.keys), reads(sort.order), writes(sort.group_sizes)});
  }
}

}  // namespace serrate::detail::gpu
