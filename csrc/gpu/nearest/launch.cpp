#include "gpu/nearest/launch.hpp"

#include <bit>

#include "core/message.hpp"
#include "gpu/nearest/source.hpp"

namespace serrate::detail::gpu {
namespace {

NearestRows nearest_rows(const NearestOperand& operand) {
  return {operand.length, operand.segment_stride, operand.strides.row, operand.strides.column};
}

}  // namespace

void run(Runtime& runtime, const NearestLaunch& nearest) {
  const ModulePtr module = runtime.module_for(
      nullptr, message("nearest ", nearest.dtype, nearest.is_dot ? " dot" : ""),
      [&](const Target& target) { return nearest_source(nearest.dtype, nearest.is_dot, target); });
  const i64 tiles = divide_up(nearest.queries.total(), kWarpQueries);
  const NearestShape shape = {
      .count = nearest.queries.count,
      .total = nearest.queries.total(),
      .queries = nearest_rows(nearest.queries),
      .keys = nearest_rows(nearest.keys),
      .width = nearest.width,
      .k = nearest.k,
      .tiles = divisor(tiles),
      .parts = nearest.parts,
      .part_length = nearest.part_length,
      .missing = nearest.dtype == DType::float64
                     ? std::bit_cast<u64>(nearest.missing)
                     : std::bit_cast<std::uint32_t>(static_cast<float>(nearest.missing))};
  const i64 block_warps = module->target.threads / module->target.warp;
  runtime.launch(*module, 0, divide_up(tiles * nearest.parts, block_warps),
                 {by_value(shape), offsets_of(nearest.queries), offsets_of(nearest.keys),
                  reads(nearest.queries.memory), reads(nearest.keys.memory), writes(nearest.values),
                  writes(nearest.positions)});
}

}  // namespace serrate::detail::gpu
