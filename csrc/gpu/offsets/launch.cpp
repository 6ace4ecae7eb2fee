#include "gpu/offsets/launch.hpp"

#include <algorithm>

#include "gpu/offsets/source.hpp"

namespace serrate::detail::gpu {

ModulePtr length_module(Runtime& runtime) {
  return runtime.module_for(nullptr, "lengths",
                            [](const Target& target) { return length_source(target); });
}

BufferPtr queue_offsets(Runtime& runtime, Memory lengths, i64 count, Memory offsets) {
  constexpr i64 kMaxChunks = 1024;
  const ModulePtr module = length_module(runtime);
  const i64 tile = i64{module->target.threads} * kScanRounds;
  const i64 chunk = tile * std::max<i64>(1, divide_up(count, tile * kMaxChunks));
  const i64 chunks = divide_up(count, chunk);
  BufferPtr ranges = runtime.allocate((chunks + 1) * sizeof(LengthRange));

  Arguments arguments = {by_value(count), by_value(chunk), reads(lengths), writes(ranges)};
  if (chunks > 0) runtime.launch(*module, kMeasureLengths, chunks, arguments);
  arguments.push_back(writes(offsets));
  runtime.launch(*module, kWriteOffsets, chunks + 1, arguments);
  return ranges;
}

LengthSummary make_offsets(Runtime& runtime, Memory lengths, std::int64_t count, Memory offsets) {
  const BufferPtr ranges = queue_offsets(runtime, lengths, count, offsets);
  LengthRange range = {};
  runtime.read(&range, {ranges.get(), static_cast<i64>(ranges->bytes - sizeof range)},
               sizeof range);
  return {.total = range.total, .max_length = range.longest, .negative = range.shortest < 0};
}

}  // namespace serrate::detail::gpu
