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

}  // namespace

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
    const i64 block_warps = module->target.threads / module->target.warp;
    runtime.launch(*module, kernel, divide_up(tasks * select.columns, block_warps),
                   join(common, scratch));
  };
  const bool has_long = shape.slots > 0;
  const i64 all_tasks = shape.slots + (has_long && select.segments == nullptr ? 0 : select.count);
  const i64 entries = shape.slots * select.columns;

  if (is_ranked) {
    const BufferPtr partial = runtime.allocate(entries * select.k * (size == 8 ? 16 : 8));
    launch(kRankLines, all_tasks, {writes(partial)});
    if (has_long) launch(kMergeRanks, shape.slots, {reads(partial)});
    return;
  }
  const i64 histogram_bytes =
      shape.histograms * select.columns * size * kSelectDigits * i64{sizeof(std::uint32_t)};
  const BufferPtr histograms = runtime.allocate(histogram_bytes);
  const BufferPtr tallies = runtime.allocate(entries * sizeof(u64));
  const Arguments scratch = {writes(histograms), writes(tallies)};
  if (has_long) {
    runtime.zero({histograms.get()}, histogram_bytes);
    for (; shape.pass < size; ++shape.pass) launch(kCountChunkDigits, shape.slots, scratch);
    launch(kTallyChunks, shape.slots, scratch);
  }
  launch(kCompactLines, all_tasks, scratch);
}

}  // namespace serrate::detail::gpu
