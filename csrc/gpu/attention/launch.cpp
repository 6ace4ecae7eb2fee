#include "gpu/attention/launch.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "gpu/attention/tile_schedule.hpp"

namespace serrate::detail::gpu {
namespace {

// The most tiles in each list, from what the host knows of the lengths.
WorkBounds tile_bounds(const Segmentation& own, const Segmentation& streamed,
                       const TileSizes& sizes) {
  const i64 total = own.total();
  const auto tiles = [&](int list, i64 shortest, i64 longest) {
    const i64 segments = std::min(own.count, total / shortest);
    return std::min(total / sizes.rows[list] + segments,
                    segments * divide_up(longest, sizes.rows[list]));
  };
  const auto shortest = [](const Segmentation& side) {
    return side.segments != nullptr ? 0 : side.length;
  };
  const i64 longest = own.max_length();
  WorkBounds bounds = {};
  if (std::max(shortest(own), shortest(streamed)) <= sizes.short_length) {
    bounds[kShortTiles] = tiles(kShortTiles, 1, std::min(longest, sizes.short_length));
  }
  if (std::max(longest, streamed.max_length()) > sizes.short_length &&
      shortest(own) <= sizes.medium_length) {
    bounds[kMediumTiles] = tiles(kMediumTiles, 1, std::min(longest, sizes.medium_length));
  }
  if (longest > sizes.medium_length) {
    bounds[kLongTiles] = tiles(kLongTiles, sizes.medium_length + 1, longest);
    if (streamed.max_length() >= kHugeLength) bounds[kHugeTiles] = bounds[kLongTiles];
  }
  return bounds;
}

HeadStrides strides_of(const HeadsOperand& operand) {
  return {operand.segment_stride, operand.row_stride, operand.head_stride};
}

AttentionShape shape_of(const AttentionLaunch& attention) {
  return {.heads = attention.heads,
          .groups = attention.groups,
          .queries = attention.queries.total(),
          .left = attention.left,
          .right = attention.right,
          .scale = attention.dtype == DType::float64
                       ? std::bit_cast<u64>(attention.scale)
                       : std::bit_cast<std::uint32_t>(static_cast<float>(attention.scale)),
          .q = strides_of(attention.q),
          .k = strides_of(attention.k),
          .v = strides_of(attention.v),
          .d_out =
              attention.gradients ? strides_of(attention.gradients->out_cotangent) : HeadStrides{}};
}

// The Program's stores never reach memory, and neither do the inputs that are not tensors.
Arguments score_arguments(Runtime& runtime, const ScoreProgram& score) {
  static constexpr u64 kNone = 0;
  if (score.program == nullptr) return {by_value(kNone)};
  Arguments arguments;
  for (const ScoreInput& input : score.inputs) arguments.push_back(reads(input.memory));
  for (std::size_t i = 0; i < score.program->stores.size(); ++i) arguments.push_back({});
  if (score.program->checks) arguments.push_back(runtime.faults().argument());
  for (const u64& scalar : score.scalars) arguments.push_back(by_value(scalar));
  return arguments;
}

}  // namespace

void run_attention_passes(
    Runtime& runtime, const AttentionLaunch& attention,
    const std::function<TileSizes(AttentionPass)>& sizes_of,
    const std::function<void(AttentionPass, const WorkBounds&, const Arguments&)>& launch_pass) {
  const AttentionGradients gradients = attention.gradients.value_or(AttentionGradients{});
  const Access result_access = attention.gradients ? Access::read : Access::write;
  AttentionShape shape = shape_of(attention);
  BufferPtr statistics;
  if (attention.gradients) {
    statistics = runtime.allocate(shape.queries * shape.heads * statistics_bytes(attention));
  }
  const Arguments tensors = join({reads(attention.q.memory),
                                  reads(attention.k.memory),
                                  reads(attention.v.memory),
                                  {.memory = attention.out, .access = result_access},
                                  {.memory = attention.logsumexp, .access = result_access},
                                  reads(gradients.out_cotangent.memory),
                                  reads(gradients.logsumexp_cotangent),
                                  writes(statistics),
                                  writes(gradients.q),
                                  writes(gradients.k),
                                  writes(gradients.v)},
                                 score_arguments(runtime, attention.score));

  const auto run_pass = [&](AttentionPass pass) {
    const bool owns_keys = pass == AttentionPass::key_gradients;
    const Segmentation& own = owns_keys ? attention.keys : attention.queries;
    const Segmentation& streamed = owns_keys ? attention.queries : attention.keys;
    const TileSizes sizes = sizes_of(pass);  // First, so that no later lengths compile anything.
    if (own.total() == 0) return;
    // Under a causal mask, the last queries and the first keys have the most to do.
    TileScheduleShape listing = {own.count, own.length, streamed.length, owns_keys ? 0 : 1, sizes};
    WorkBounds bounds = tile_bounds(own, streamed, listing.sizes);
    std::exclusive_scan(bounds.begin(), bounds.end(), listing.starts, i64{0});
    const i64 tasks = listing.starts[kTileLists - 1] + bounds.back();
    const BufferPtr schedule = tile_schedule_for(runtime, own, streamed, listing, tasks);
    std::ranges::copy(listing.starts, shape.starts);
    for (i64& bound : bounds) bound *= owns_keys ? attention.groups : attention.heads;
    launch_pass(pass, bounds, join({by_value(shape), reads(schedule)}, tensors));
  };
  if (!attention.gradients) return run_pass(AttentionPass::forward);
  run_pass(AttentionPass::query_gradient);
  run_pass(AttentionPass::key_gradients);
}

void run(Runtime& runtime, const AttentionLaunch& attention) {
  ModulePtr module;
  i64 rows = 0;
  const auto sizes = [&](AttentionPass pass) {
    module = runtime.module_for(
        attention.score.program, attention_variant(attention) + static_cast<char>(pass),
        [&](const Target& target) { return attention_source(attention, pass, target); });
    rows = attention_tile_rows(attention, module->target);
    // The tiles have one size, so the lists only put the slowest first.
    return TileSizes{.short_length = 32, .medium_length = 512, .rows = {rows, rows, rows, rows}};
  };
  run_attention_passes(
      runtime, attention, sizes,
      [&](AttentionPass pass, const WorkBounds& /*bounds*/, const Arguments& arguments) {
        const bool owns_keys = pass == AttentionPass::key_gradients;
        const Segmentation& own = owns_keys ? attention.keys : attention.queries;
        const i64 tiles = std::min(own.total() / rows + std::min(own.count, own.total()),
                                   own.count * divide_up(own.max_length(), rows));
        runtime.launch(*module, 0, tiles * (owns_keys ? attention.groups : attention.heads),
                       arguments);
      });
}

}  // namespace serrate::detail::gpu
