#include "gpu/offsets/launch.hpp"

#include <algorithm>

#include "gpu/offsets/source.hpp"

namespace serrate::detail::gpu {

ModulePtr length_module(Runtime& runtime) {
  return runtime.module_for(nullptr, "lengths", [](const Target& target) { return length_source(target); });
}

BufferPtr queue_offsets(Runtime& runtime, Memory lengths, i64 count, Memory offsets) {
  constexpr i64 kMaxStretches = 1024;
  const ModulePtr module = length_module(runtime);
  const i64 tile = i64{module->target.threads} * kScanRounds;
  const i64 stretch = tile * std::max<i64>(1, divide_up(count, tile * kMaxStretches));
  const i64 stretches = divide_up(count, stretch);
  BufferPtr ranges = runtime.allocate((stretches + 1) * sizeof(LengthRange));

  Arguments arguments = {by_value(count), by_value(stretch), reads(lengths), writes(ranges)};
  if (stretches > 0) runtime.launch(*module, kMeasureLengths, stretches, arguments);
  arguments.push_back(writes(offsets));
  runtime.launch(*module, kWriteOffsets, stretches + 1, arguments);
  return ranges;
}

LengthSummary make_offsets(Runtime& runtime, Memory lengths, std::int64_t count, Memory offsets) {
  const BufferPtr ranges = queue_offsets(runtime, lengths, count, offsets);
  LengthRange range = {};
  runtime.read(&range, {ranges.get(), static_cast<i64>(ranges->bytes - sizeof range)}, sizeof range);
  return {.total = range.total, .max_length = range.longest, .negative = range.shortest < 0};
}

}  // namespace serrate::detail::gpu
