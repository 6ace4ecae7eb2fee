#include "gpu/segment/launch.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "gpu/offsets/launch.hpp"
#include "gpu/runtime/realigner.hpp"
#include "gpu/segment/online_softmax.hpp"
#include "gpu/segment/schedule.hpp"
#include "gpu/segment/source.hpp"
#include "program/operand_budget.hpp"

namespace serrate::detail::gpu {
namespace {

static_assert(sizeof(SegmentShape) +
                      sizeof(i64) * ((3 + kMaxOperands) * kBufferWords + kMaxScalars) <=
                  1024,
              "the parameters of a kernel fit on every device");

// All that a Program's kernels depend on, besides the Program.
std::string variant_of(char kind, std::initializer_list<int> sizes,
                       std::span<const SegmentOperand> inputs) {
  std::string variant = {kind};
  for (const int size : sizes) variant += static_cast<char>(size);
  for (const SegmentOperand& input : inputs) {
    variant += static_cast<char>(2 * static_cast<int>(input.along) + (input.has_columns ? 1 : 0));
    if (input.is_gathered()) variant += 'g';
    if (input.strides) variant += 's';
    if (input.heads > 1) variant += message('h', input.heads, ';');
  }
  return variant;
}

i64 rows_of(const SegmentLaunch& segment, const SegmentOperand& input) {
  if (input.is_gathered()) return input.table_rows;
  switch (input.along) {
    case Along::nothing: return 1;
    case Along::segment: return segment.count;
    case Along::position: return segment.length;
    default: return segment.total();
  }
}

int vector_alignment(DType dtype, int elements) { return std::min(16, size_of(dtype) * elements); }

// Rows that start between two packs are loaded as strided ones are, an element at a time, if that
// happens only once or they are gathered. Otherwise they are left to be copied.
SmallVector<SegmentOperand, 4> inputs_of(const SegmentLaunch& segment, Geometry geometry) {
  SmallVector<SegmentOperand, 4> inputs(segment.inputs.begin(), segment.inputs.end());
  const bool reads_once = segment.program.passes.size() == 1;
  OperandBudget budget(std::ssize(segment.outputs), segment.program.checks);
  for (const SegmentOperand& input : inputs) {
    budget.add_input(input.is_gathered());
    if (input.strides) budget.try_add_ids_or_strides();
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    SegmentOperand& input = inputs[i];
    const bool aligned =
        is_aligned(input.memory, vector_alignment(segment.program.inputs[i], geometry.columns));
    const bool may_stride = input.is_gathered() || (reads_once && input.is_plain_rows());
    if (aligned || input.strides || !may_stride || !budget.try_add_ids_or_strides()) continue;
    input.strides = {(input.along == Along::row ? 1 : segment.length) * segment.width, 1};
  }
  return inputs;
}

// For a kernel that moves vectors of `columns` columns by `strip` rows.
Arguments operands_of(Runtime& runtime, const SegmentLaunch& segment,
                      std::span<const SegmentOperand> inputs, int columns, int strip,
                      Realigner& realigner) {
  const Program& program = segment.program;
  Arguments operands;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const SegmentOperand& input = inputs[i];
    const DType dtype = program.inputs[i];
    const i64 bytes = rows_of(segment, input) * segment.width * size_of(dtype);
    const int alignment = vector_alignment(dtype, columns * (input.changes_by_row() ? strip : 1));
    operands.push_back(input.has_columns && !input.strides
                           ? realigner.input(input.memory, bytes, alignment)
                           : reads(input.memory));
  }
  for (std::size_t i = 0; i < segment.outputs.size(); ++i) {
    const DType dtype = program.stores[i].storage;
    const bool by_row = program.stores[i].level == Level::row;
    const i64 rows = by_row ? segment.total() : segment.count;
    operands.push_back(realigner.output(segment.outputs[i], rows * segment.width * size_of(dtype),
                                        vector_alignment(dtype, columns * (by_row ? strip : 1))));
  }
  for (const SegmentOperand& input : inputs) {
    if (input.is_gathered()) operands.push_back(reads(input.ids));
    if (!input.strides) continue;
    operands.push_back(by_value(input.strides->row));
    operands.push_back(by_value(input.strides->column));
  }
  if (program.checks) operands.push_back(runtime.faults().argument());
  for (const u64& scalar : segment.scalars) operands.push_back(by_value(scalar));
  return operands;
}

void run_dense_segments(Runtime& runtime, const SegmentLaunch& segment, Strips strips) {
  const ModulePtr module = runtime.module_for(
      &segment.program, variant_of('d', {strips.rows, strips.count, strips.chunks}, segment.inputs),
      [&](const Target& target) {
        return dense_segment_source(segment.program, segment.inputs, strips, target);
      });
  Realigner realigner(runtime);
  runtime.launch(*module, 0, divide_up(segment.count, strips.block_segments()),
                 join({by_value(segment.count), by_value(segment.length)},
                      operands_of(runtime, segment, segment.inputs, 1, strips.rows, realigner)));
  realigner.write_back();
}

void run_long_segments(Runtime& runtime, const Module& module, const SegmentLaunch& segment,
                       Geometry geometry, const Schedule& schedule, SegmentShape shape,
                       const Arguments& operands) {
  const int reducing = reducing_passes(segment.program);
  const bool scans = segment.program.scan >= 0;
  const BufferPtr partials = runtime.allocate((scans ? 1 : reducing) * shape.slots * segment.width *
                                              totals_bytes(segment.program));
  const auto launch_on = [&](int kernel, Memory tasks, i64 count) {
    shape.teams = count * shape.column_tiles.value;
    runtime.launch(
        module, kernel, divide_up(shape.teams, geometry.block_teams()),
        join({by_value(shape), offsets_of(segment), reads(tasks), writes(partials)}, operands));
  };

  if (scans) {
    launch_on(kReduceChunks, schedule.chunks, schedule.counts.chunks);
    launch_on(kScanAggregates, schedule.groups, schedule.counts.groups);
    launch_on(kScanChunks, schedule.chunks, schedule.counts.chunks);
    if (decays(segment.program)) launch_on(kRescan, schedule.groups, schedule.counts.groups);
    return;
  }
  const i64 most_chunks = divide_up(shape.length, kChunkRows);
  const std::uint32_t online = online_passes(segment.program);
  for (shape.pass = 0; shape.pass < std::ssize(segment.program.passes); ++shape.pass) {
    if (is_online(online, shape.pass)) continue;
    launch_on(kPassChunks, schedule.chunks, schedule.counts.chunks);
    if (shape.pass == reducing) break;
    for (shape.stride = 1; shape.stride < most_chunks; shape.stride *= kMergeFan) {
      launch_on(kMergeChunks, schedule.groups, schedule.counts.groups);
    }
  }
}

// Whether the results are the same however the rows are cut into segments, as a gather's are.
bool ignores_segments(const SegmentLaunch& segment) {
  const auto sees_segment = [](const Instruction& each) {
    return each.kind == Kind::position || each.kind == Kind::length || each.kind == Kind::segment ||
           each.kind == Kind::reduce || each.kind == Kind::scan;
  };
  const auto is_by_row = [](const Store& store) { return store.level == Level::row; };
  const auto has_own_rows = [](const SegmentOperand& input) {
    return input.along == Along::row || input.along == Along::nothing;
  };
  return std::ranges::none_of(segment.program.instructions, sees_segment) &&
         std::ranges::all_of(segment.program.stores, is_by_row) &&
         std::ranges::all_of(segment.inputs, has_own_rows);
}

// Whether teams, which each walk up to a chunk of rows, would leave much of the device idle.
bool has_few_teams(const Runtime& runtime, const SegmentLaunch& segment, Geometry geometry) {
  constexpr i64 kEnoughTeams = 8;  // For each multiprocessor.
  const i64 column_tiles = divide_up(segment.width / geometry.columns, geometry.lanes);
  return segment.segments == nullptr && segment.length > kShortRows &&
         segment.count * divide_up(segment.length, kChunkRows) * column_tiles <
             kEnoughTeams * runtime.multiprocessors();
}

// A scan's few teams become more if each thread takes one column. The depth stays, and so does the
// order, unless the scan decays: then a team's columns decide together how it joins their rows.
Geometry geometry_for(const Runtime& runtime, const SegmentLaunch& segment) {
  Geometry geometry(segment.program, segment.width);
  if (segment.program.scan >= 0 && !decays(segment.program) && !geometry.one_pack &&
      has_few_teams(runtime, segment, geometry)) {
    geometry.columns = 1;
  }
  return geometry;
}

}  // namespace

void run(Runtime& runtime, const SegmentLaunch& given) {
  if (const std::optional<Strips> strips = strips_for(given, runtime.target())) {
    run_dense_segments(runtime, given, *strips);
    return;
  }
  const Program& program = given.program;
  const Geometry ideal = geometry_for(runtime, given);
  SegmentLaunch segment = given;
  if (has_few_teams(runtime, given, ideal) && ignores_segments(given)) {
    segment.count = given.total();  // So each pack of each row gets a thread.
    segment.length = 1;
  }
  const auto inputs = inputs_of(segment, ideal);
  const ModulePtr module = runtime.module_for(
      &program, variant_of('s', {ideal.columns, ideal.lanes}, inputs),
      [&](const Target& target) { return segment_source(program, inputs, ideal, target); });
  const Geometry geometry = ideal.fitted(program, module->target);

  Realigner realigner(runtime);
  const Arguments operands = operands_of(runtime, segment, inputs, geometry.columns, 1, realigner);

  // Loaded even if this batch can do without, so that no later lengths compile anything.
  if (segment.segments != nullptr) length_module(runtime);
  const Schedule schedule = program.passes.empty() ? Schedule{} : schedule_for(runtime, segment);
  const i64 packs = segment.width / geometry.columns;
  const i64 column_tiles = divide_up(packs, geometry.lanes);
  const SegmentShape shape = {.count = segment.count,
                              .length = segment.max_length(),
                              .packs = divisor(packs),
                              .column_tiles = divisor(column_tiles),
                              .teams = schedule.counts.mediums * column_tiles,
                              .slots = schedule.counts.chunks};

  const bool has_short =
      segment.segments != nullptr || segment.length <= kShortRows || program.passes.empty();
  const i64 blocks = divide_up(shape.teams, geometry.block_teams()) +
                     (has_short ? divide_up(segment.count * packs, geometry.threads) : 0);
  if (blocks > 0) {
    runtime.launch(*module, kWholeSegments, blocks,
                   join({by_value(shape), offsets_of(segment), reads(schedule.mediums)}, operands));
  }
  if (shape.slots > 0)
    run_long_segments(runtime, *module, segment, geometry, schedule, shape, operands);
  realigner.write_back();
}

}  // namespace serrate::detail::gpu
