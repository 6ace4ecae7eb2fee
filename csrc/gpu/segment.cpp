// Launches the segment family (see kernels/teams.h, whole_segments.h and long_segments.h).
#include <algorithm>

#include "gpu/engine.hpp"

namespace serrate::detail::gpu {
namespace {

static_assert(sizeof(SegmentShape) +
                      sizeof(i64) * ((3 + kMaxOperands) * kBufferWords + kMaxScalars) <=
                  1024,
              "the parameters of a kernel fit on every device");

// All that a Program's kernels depend on, besides the Program.
std::string variant_of(std::span<const SegmentOperand> inputs, Geometry geometry) {
  std::string variant = {'s', static_cast<char>(geometry.columns),
                         static_cast<char>(geometry.lanes)};
  for (const SegmentOperand& input : inputs) {
    variant += static_cast<char>(2 * static_cast<int>(input.along) + (input.has_columns ? 1 : 0));
  }
  return variant;
}

i64 rows_of(const SegmentLaunch& segment, Along along) {
  switch (along) {
    case Along::nothing: return 1;
    case Along::segment: return segment.count;
    case Along::position: return segment.length;
    default: return segment.total();
  }
}

Argument offsets_of(const SegmentLaunch& segment) {
  return segment.segments != nullptr ? reads(segment.segments->offsets) : reads(Memory{});
}

Arguments join(Arguments first, const Arguments& rest) {
  for (const Argument& argument : rest) first.push_back(argument);
  return first;
}

}  // namespace

void GpuEngine::run(const SegmentLaunch& segment) {
  const Program& program = segment.program;
  const Geometry ideal(program, segment.width);
  const ModulePtr module = module_for(
      &program, variant_of(segment.inputs, ideal),
      [&](const Target& target) { return segment_source(program, segment.inputs, ideal, target); });
  const Geometry geometry = ideal.fitted(program, module->target);

  Realigner realigner(*this);
  Arguments operands;
  const auto alignment = [&](int size) { return std::min(16, size * geometry.columns); };
  for (std::size_t i = 0; i < segment.inputs.size(); ++i) {
    const SegmentOperand& input = segment.inputs[i];
    const int size = size_of(program.inputs[i]);
    const i64 bytes = rows_of(segment, input.along) * segment.width * size;
    operands.push_back(input.has_columns ? realigner.input(input.memory, bytes, alignment(size))
                                         : reads(input.memory));
  }
  for (std::size_t i = 0; i < segment.outputs.size(); ++i) {
    const int size = size_of(program.stores[i].storage);
    const i64 rows = program.stores[i].level == Level::row ? segment.total() : segment.count;
    operands.push_back(
        realigner.output(segment.outputs[i], rows * segment.width * size, alignment(size)));
  }
  for (const u64& scalar : segment.scalars) operands.push_back(by_value(scalar));

  const Schedule schedule = schedule_for(segment);
  const i64 packs = segment.width / geometry.columns;
  const i64 slabs = divide_up(packs, geometry.lanes);
  const SegmentShape shape = {.count = segment.count,
                              .length = segment.max_length(),
                              .packs = divisor(packs),
                              .slabs = divisor(slabs),
                              .teams = schedule.counts.mediums * slabs,
                              .slots = schedule.counts.chunks};

  const bool has_short =
      segment.segments != nullptr || segment.length <= kShortRows || program.passes.empty();
  const i64 blocks = divide_up(shape.teams, geometry.block_teams()) +
                     (has_short ? divide_up(segment.count * packs, geometry.threads) : 0);
  if (blocks > 0) {
    launch(*module, kWholeSegments, blocks,
           join({by_value(shape), offsets_of(segment), reads(schedule.mediums)}, operands));
  }
  if (shape.slots > 0) run_long_segments(*module, segment, geometry, schedule, shape, operands);
  realigner.write_back();
}

void GpuEngine::run_long_segments(const Module& module, const SegmentLaunch& segment,
                                  Geometry geometry, const Schedule& schedule, SegmentShape shape,
                                  const Arguments& operands) {
  const int reducing = reducing_passes(segment.program);
  const BufferPtr partials =
      allocate(reducing * shape.slots * segment.width * totals_bytes(segment.program));
  const auto launch_on = [&](SegmentKernel kernel, const BufferPtr& pieces, i64 count) {
    shape.teams = count * shape.slabs.value;
    launch(module, kernel, divide_up(shape.teams, geometry.block_teams()),
           join({by_value(shape), offsets_of(segment), reads(pieces), writes(partials)}, operands));
  };

  const i64 most_chunks = divide_up(shape.length, kChunkRows);
  for (shape.pass = 0; shape.pass < std::ssize(segment.program.passes); ++shape.pass) {
    launch_on(kSweepChunks, schedule.chunks, schedule.counts.chunks);
    if (shape.pass == reducing) break;
    for (shape.stride = 1; shape.stride < most_chunks; shape.stride *= kMergeFan) {
      launch_on(kMergeChunks, schedule.groups, schedule.counts.groups);
    }
  }
}

}  // namespace serrate::detail::gpu
