#include "gpu/select/launch.hpp"

#include <algorithm>
#include <bit>

#include "core/message.hpp"
#include "gpu/select/source.hpp"

namespace serrate::detail::gpu {
namespace {

// Enough chunks to fill a GPU, and few enough for one warp to merge.
int select_chunk_shift(i64 keys) {
  constexpr int kLog2MostChunks = 14;
  constexpr int kLog2FewestRows = 11;
  return std::max(static_cast<int>(std::bit_width(static_cast<u64>(keys))) - kLog2MostChunks,
                  kLog2FewestRows);
}

SelectShape select_shape(const SelectLaunch& select) {
  const KeyOrder order(select.dtype, select.largest);
  const int shift = select_chunk_shift(select.total() * select.columns);
  const i64 slots = select.max_length() >> shift > 1 ? select.total() >> shift : 0;
  return {.count = select.count,
          .length = select.length,
          .columns = divisor(select.columns),
          .segment_stride = select.segment_stride,
          .row_stride = select.strides.row,
          .column_stride = select.strides.column,
          .k = select.k,
          .chunk_shift = shift,
          .slots = slots,
          .histograms = std::min(select.count, slots / 2),
          .flip = order.flip,
          .sign = order.sign,
          .has_magnitude = order.has_magnitude ? 1 : 0,
          .infinity = order.infinity};
}

// How many warps a column needs to reach every line and chunk.
i64 all_select_tasks(const SelectShape& shape, const Segmentation& batch) {
  return shape.slots + (shape.slots > 0 && batch.segments == nullptr ? 0 : batch.count);
}

i64 histogram_bytes(const SelectShape& shape, int key_bytes) {
  return shape.histograms * shape.columns.value * key_bytes * kSelectDigits *
         i64{sizeof(std::uint32_t)};
}

i64 select_blocks(const Target& target, i64 warps) {
  return divide_up(warps, i64{target.threads / target.warp});
}

}  // namespace

void run(Runtime& runtime, const OrderStatisticsLaunch& select) {
  constexpr i64 kSurroundingsBytes = 16;
  const int size = size_of(select.dtype);
  const ModulePtr module = runtime.module_for(
      nullptr, message("order statistics", size),
      [&](const Target& target) { return order_statistics_source(size, target); });
  // The ranks are laid out as the positions of the best one key would be.
  SelectShape shape = select_shape({select,
                                    select.columns,
                                    select.dtype,
                                    false,
                                    select.keys,
                                    select.length * select.columns,
                                    {select.columns, 1},
                                    1,
                                    nullptr,
                                    select.ranks});
  shape.by_rank = 1;
  const BufferPtr histograms = runtime.allocate(histogram_bytes(shape, size));
  const BufferPtr of_chunks = runtime.allocate(shape.slots * select.columns * kSurroundingsBytes);
  const Arguments common = {by_value(shape),    offsets_of(select),  offsets_of({nullptr, 0, 0}),
                            reads(select.keys), reads(select.ranks), writes(histograms),
                            writes(of_chunks)};
  if (shape.slots > 0) {
    const i64 blocks = select_blocks(module->target, shape.slots * select.columns);
    runtime.zero({histograms.get()}, histogram_bytes(shape, size));
    for (; shape.pass < size; ++shape.pass) {
      runtime.launch(*module, kCountChunkDigits, blocks, common);
    }
    runtime.launch(*module, kSurveyChunks, blocks, common);
  }
  const Arguments arguments = join(common, {writes(select.values)});
  if (select.max_length() > kThreadRows) {
    const i64 warps = all_select_tasks(shape, select) * select.columns;
    runtime.launch(*module, kWriteStatistics, select_blocks(module->target, warps), arguments);
  }
  if (select.segments != nullptr || select.length <= kThreadRows) {
    const i64 blocks = divide_up(select.count * select.columns, module->target.threads);
    runtime.launch(*module, kWriteShortStatistics, blocks, arguments);
  }
}

void run(Runtime& runtime, const SelectLaunch& select) {
  const int size = size_of(select.dtype);
  const bool is_ranked = select.k <= kMaxRanked;
  const ModulePtr module = runtime.module_for(
      nullptr, message(is_ranked ? "ranked select" : "radix select", size),
      [&](const Target& target) {
        return is_ranked ? ranked_select_source(size, target) : radix_select_source(size, target);
      });
  SelectShape shape = select_shape(select);
  const Arguments common = {by_value(shape), offsets_of(select),
                            offsets_of({select.kept, select.count, select.k}), reads(select.keys),
                            writes(select.positions)};
  const auto launch = [&](int kernel, i64 tasks, const Arguments& scratch) {
    runtime.launch(*module, kernel, select_blocks(module->target, tasks * select.columns),
                   join(common, scratch));
  };
  const bool has_long = shape.slots > 0;
  const i64 all_tasks = all_select_tasks(shape, select);
  const i64 entries = shape.slots * select.columns;

  if (is_ranked) {
    const BufferPtr partial = runtime.allocate(entries * select.k * (size == 8 ? 16 : 8));
    launch(kRankLines, all_tasks, {writes(partial)});
    if (has_long) launch(kMergeRanks, shape.slots, {reads(partial)});
    return;
  }
  const BufferPtr histograms = runtime.allocate(histogram_bytes(shape, size));
  const BufferPtr tallies = runtime.allocate(entries * sizeof(u64));
  const Arguments scratch = {writes(histograms), writes(tallies)};
  if (has_long) {
    runtime.zero({histograms.get()}, histogram_bytes(shape, size));
    for (; shape.pass < size; ++shape.pass) launch(kCountChunkDigits, shape.slots, scratch);
    launch(kTallyChunks, shape.slots, scratch);
  }
  launch(kCompactLines, all_tasks, scratch);
}

}  // namespace serrate::detail::gpu
