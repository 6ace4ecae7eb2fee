#include "gpu/scatter_add/launch.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "gpu/scatter_add/source.hpp"

namespace serrate::detail::gpu {

void run(Runtime& runtime, const ScatterAddLaunch& add) {
  // More blocks would hide more latency, but each has a cache to write back.
  constexpr i64 kBlocksPerMultiprocessor = 4;
  constexpr i64 kSparseSumsPerRow = 8;
  const ModulePtr module = runtime.module_for(
      nullptr, message("scatter_add ", add.dtype, add.id_dtype),
      [&](const Target& target) { return scatter_add_source(add.dtype, add.id_dtype, target); });
  const i64 threads = module->target.threads;
  const ScatterAddShape shape = {
      .rows = add.rows,
      .count = add.count,
      .blocks = std::min(divide_up(add.rows, threads * kScatterAddRounds),
                         runtime.multiprocessors() * kBlocksPerMultiprocessor),
      .checks = add.indexer ? 1 : 0,
      .indexer = static_cast<i64>(add.indexer.value_or(Indexer::index)),
      .wraps = add.indexer && wraps(*add.indexer) ? 1 : 0,
      .clears = add.count > add.rows * kSparseSumsPerRow ? 1 : 0};
  const auto visit_rows = [&](ScatterAddKernel kernel, Memory tops, Memory sums) {
    runtime.launch(*module, kernel, shape.blocks,
                   {by_value(shape), reads(add.ids), reads(add.values), writes(tops), writes(sums),
                    add.indexer ? runtime.faults().argument() : reads(Memory{})});
  };

  // With no sums, the ids are still checked.
  if (add.count == 0) return visit_rows(kAddValues, {}, {});
  runtime.zero(add.out, add.count * size_of(add.dtype));
  if (!is_float(add.dtype)) return visit_rows(kAddValues, {}, add.out);

  const std::size_t bytes = 2 * add.count * sizeof(i64);
  const BufferPtr sums = runtime.allocate(bytes);
  if (shape.clears == 0) runtime.zero({sums.get()}, bytes);
  visit_rows(kFindExponents, add.out, {sums.get()});
  visit_rows(kAddValues, add.out, {sums.get()});
  runtime.launch(*module, kRoundSums, divide_up(add.count, threads),
                 {by_value(shape), writes(add.out), reads(sums)});
}

}  // namespace serrate::detail::gpu
