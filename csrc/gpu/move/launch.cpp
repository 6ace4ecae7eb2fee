#include "gpu/move/launch.hpp"

#include <algorithm>
#include <bit>

#include "core/message.hpp"
#include "gpu/move/source.hpp"
#include "gpu/move/units.hpp"
#include "gpu/runtime/realigner.hpp"

namespace serrate::detail::gpu {
namespace {

// Groups small segments, and splits large ones, so that each warp of an unpack copies a few rounds.
void share_among_warps(const SegmentTable& segments, int warp, MoveShape& shape) {
  const i64 warp_units = i64{2} * warp * kUnpackRounds;
  const i64 mean = divide_up(segments.total * shape.row, segments.count);
  const i64 longest = std::min(segments.length_bound() * shape.row, shape.span.value);
  shape.group = static_cast<i64>(std::bit_floor<u64>(std::clamp<i64>(warp_units / mean, 1, warp)));
  // The second term keeps one outlier from holding up the launch.
  shape.parts = divisor(std::max(divide_up(mean, warp_units), longest / (16 * warp_units)));
}

ModulePtr move_module(Runtime& runtime, int unit_bytes) {
  return runtime.module_for(nullptr, message("move", unit_bytes),
                            [&](const Target& target) { return move_source(unit_bytes, target); });
}

}  // namespace

void run(Runtime& runtime, const MoveLaunch& move) {
  const SegmentTable& segments = move.segments;
  const i64 row_bytes = move.width * move.element_size;
  const int unit = unit_of(row_bytes);
  const ModulePtr module = move_module(runtime, unit);
  const Target& target = module->target;

  const i64 flat_bytes = segments.total * row_bytes;
  const i64 padded_bytes = segments.count * move.padded_length * row_bytes;
  MoveShape shape = {.count = segments.count,
                     .row = row_bytes / unit,
                     .span = divisor(move.padded_length * row_bytes / unit),
                     .pad_left = move.pad_left ? 1 : 0,
                     .fill = repeat_to_word(move.fill, move.element_size)};
  Realigner realigner(runtime);
  if (move.direction == Direction::pack) {
    const i64 tile_bytes = i64{target.threads} * kPackThreadBytes;
    const i64 in_tile = divide_up(tile_bytes / unit, shape.span.value) + 1;  // Segments.
    shape.team_shift = std::bit_width<u64>(std::max<i64>(target.threads / in_tile, 1)) - 1;
    runtime.launch(
        *module, kPack, divide_up(padded_bytes, tile_bytes),
        {by_value(shape), reads(segments.offsets), realigner.input(move.flat, flat_bytes, unit),
         realigner.output(move.padded, padded_bytes, kLineBytes)});
  } else {
    share_among_warps(segments, target.warp, shape);
    const i64 warps = divide_up(segments.count, shape.group) * shape.parts.value;
    runtime.launch(
        *module, kUnpack, divide_up(warps, target.threads / target.warp),
        {by_value(shape), reads(segments.offsets), realigner.input(move.padded, padded_bytes, unit),
         realigner.output(move.flat, flat_bytes, unit)});
  }
  realigner.write_back();
}

}  // namespace serrate::detail::gpu
