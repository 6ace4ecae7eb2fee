// Every skeleton, every op on every compute type, and every conversion.
#include <array>
#include <cstdint>
#include <vector>

#include "cases.hpp"
#include "core/message.hpp"
#include "cuda/join/launch.hpp"
#include "gpu/group/launch.hpp"
#include "gpu/map/source.hpp"
#include "gpu/mask/launch.hpp"
#include "gpu/matmul/source.hpp"
#include "gpu/move/source.hpp"
#include "gpu/nearest/source.hpp"
#include "gpu/offsets/source.hpp"
#include "gpu/scatter_add/source.hpp"
#include "gpu/search/launch.hpp"
#include "gpu/segment/source.hpp"
#include "gpu/select/source.hpp"
#include "gpu/sort/source.hpp"
#include "gpu/window/launch.hpp"

namespace serrate::detail {
namespace {

constexpr std::array kComputeTypes = {DType::float32, DType::float64, DType::int32,
                                      DType::int64,   DType::uint32,  DType::uint64};
constexpr int kDTypes = static_cast<int>(DType::float64) + 1;

// A chain, so that no instruction is dead.
gpu::Source every_op(DType dtype) {
  ProgramBuilder builder;
  Term value = builder.load(0, dtype, Level::row);
  const Term other = builder.load(1, dtype, Level::row);
  const Term condition = builder.load(2, DType::boolean, Level::row);
  for (std::size_t i = 0; i < kOps.size(); ++i) {
    const OpInfo& row = kOps[i];
    if ((is_float(dtype) ? row.float_expression : row.integer_expression).empty()) continue;
    const std::array operands = {row.rule == Rule::selection ? condition : value,
                                 row.rule == Rule::selection ? value : other,
                                 builder.scalar(0, dtype)};
    const Term result = builder.apply(static_cast<Op>(i), std::span(operands).first(row.arity));
    value = apply(builder, Op::add, value, builder.cast(result, dtype));
  }
  builder.store(value, Level::row);
  return gpu::map_source(*builder.finish().program);
}

gpu::Source unary() {
  ProgramBuilder builder;
  builder.store(apply(builder, Op::exp, builder.load(0, DType::float32, Level::row)), Level::row);
  return gpu::map_source(*builder.finish().program);
}

gpu::Source every_cast(DType from) {
  ProgramBuilder builder;
  const Term value = builder.load(0, from, Level::row);
  for (int to = 0; to < kDTypes; ++to) {
    builder.store(builder.cast(value, static_cast<DType>(to)), Level::row);
  }
  return gpu::map_source(*builder.finish().program);
}

// `layouts` goes by the tag of each load.
gpu::Source on_segments(const ProgramBuilder& builder, std::int64_t width,
                        const std::vector<SegmentOperand>& layouts = {{}}) {
  const ProgramBuilder::Result result = builder.finish();
  std::vector<SegmentOperand> inputs(result.input_tags.size());
  std::ranges::transform(result.input_tags, inputs.begin(), [&](int tag) { return layouts[tag]; });
  return gpu::segment_source(*result.program, inputs, gpu::Geometry(*result.program, width));
}

gpu::Source softmax(DType dtype, std::int64_t width) {
  ProgramBuilder builder;
  const Term x = builder.load(0, dtype, Level::row);
  const Term shifted = apply(builder, Op::subtract, x, builder.reduce(Reducer::max, x));
  const Term weight = apply(builder, Op::exp, shifted);
  builder.store(apply(builder, Op::divide, weight, builder.reduce(Reducer::sum, weight)),
                Level::row);
  return on_segments(builder, width);
}

// The deviations of x + bias from their mean, over their norm. `x` is gathered or not.
gpu::Source dense_norm(DType dtype, gpu::Strips strips, const SegmentOperand& x = {}) {
  ProgramBuilder builder;
  const auto load = [&](int tag) {
    return builder.cast(builder.load(tag, dtype, Level::row), compute_type(dtype));
  };
  const Term sum = apply(builder, Op::add, load(0), load(1));
  const Term deviation = apply(builder, Op::subtract, sum, builder.reduce(Reducer::sum, sum));
  const Term squares =
      builder.reduce(Reducer::sum, apply(builder, Op::multiply, deviation, deviation));
  const Term result = apply(builder, Op::multiply, deviation, apply(builder, Op::rsqrt, squares));
  builder.store(builder.cast(result, dtype), Level::row);
  const ProgramBuilder::Result built = builder.finish();
  std::vector<SegmentOperand> inputs;
  inputs.reserve(built.input_tags.size());
  for (const int tag : built.input_tags) {
    inputs.push_back(tag == 0 ? x : SegmentOperand{.along = Along::position});
  }
  return gpu::dense_segment_source(*built.program, inputs, strips);
}

gpu::Source every_reduction(DType dtype, std::int64_t width) {
  ProgramBuilder builder;
  for (const ReducerInfo& reducer : kReducers) {
    if (reducer.integers_only && is_float(dtype)) continue;
    builder.store(builder.reduce(reducer.id, builder.load(0, dtype, Level::row)), Level::segment);
  }
  return on_segments(builder, width);
}

// Has no reduction.
gpu::Source every_layout(std::int64_t width) {
  ProgramBuilder builder;
  std::vector<SegmentOperand> layouts;
  Term sum = apply(builder, Op::add, builder.position(), builder.scalar(0, DType::int64));
  for (const Along along : {Along::nothing, Along::segment, Along::position, Along::row}) {
    for (const bool has_columns : {true, width == 1}) {
      const Level level = along <= Along::segment ? Level::segment : Level::row;
      const Term operand = builder.load(static_cast<int>(layouts.size()), DType::int8, level);
      sum = apply(builder, Op::add, sum, builder.cast(operand, DType::int64));
      layouts.push_back({.along = along, .has_columns = has_columns});
    }
  }
  builder.store(sum, Level::row);
  return on_segments(builder, width, layouts);
}

gpu::Source leading_rows(const SegmentOperand& rows, std::int64_t width) {
  ProgramBuilder builder;
  const Term leads = apply(builder, Op::less, builder.position(), builder.scalar(0, DType::int64));
  const Term selected =
      apply(builder, Op::where, leads, builder.load(0, DType::float16, Level::row),
            builder.scalar(1, DType::float32));
  builder.store(builder.reduce(Reducer::sum, selected), Level::segment);
  return on_segments(builder, width, {rows});
}

gpu::Source no_pass(std::int64_t width) {
  ProgramBuilder builder;
  builder.store(apply(builder, Op::add, builder.length(), builder.segment()), Level::segment);
  return on_segments(builder, width);
}

// With a checked lookup before it, and a gathered decay if it is a sum of floats.
gpu::Source scan(Op op, DType dtype, std::int64_t width) {
  static Buffer ids;
  ProgramBuilder builder;
  const Term index = builder.check(Indexer::take, builder.position(), builder.length());
  std::optional<Term> decay;
  if (op == Op::add && is_float(dtype)) decay = builder.load(1, dtype, Level::row);
  builder.store(builder.scan(op, width > 1, builder.lookup(0, dtype, index), decay), Level::row);
  return on_segments(builder, width, {{.has_columns = false}, {.ids = {&ids}}});
}

gpu::Source gathered_sum(Along along, std::int64_t width, std::optional<RowStrides> strides = {}) {
  static Buffer ids;
  ProgramBuilder builder;
  const Term product = apply(builder, Op::multiply, builder.load(0, DType::float32, Level::row),
                             builder.load(1, DType::float32, Level::row));
  builder.store(builder.reduce(Reducer::sum, product), Level::segment);
  const SegmentOperand weights = {.has_columns = width == 1, .heads = width == 1 ? 1 : 4};
  return on_segments(builder, width,
                     {{.along = along, .ids = {&ids}, .strides = strides}, weights});
}

std::vector<Case> indexing_cases() {
  // A few registers spill, so that more blocks fit. Any array of a thread's rows would take more.
  constexpr std::uint32_t kSpills = 48;
  return {{"sort of 4 bytes", gpu::sort_source(4, true), kSpills},
          {"argsort of 4 bytes", gpu::sort_source(4, false), kSpills},
          {"sort of 8 bytes", gpu::sort_source(8, true), kSpills},
          {"argsort of 8 bytes", gpu::sort_source(8, false), kSpills},
          {"ranked select of 4 bytes", gpu::ranked_select_source(4), 0},
          // A few registers spill to keep within 64. An array of keys would take more than this.
          {"ranked select of 8 bytes", gpu::ranked_select_source(8), 32},
          {"radix select of 2 bytes", gpu::radix_select_source(2), 0},
          {"order statistics of 4 bytes", gpu::order_statistics_source(4), 0},
          {"order statistics of 8 bytes", gpu::order_statistics_source(8), 0},
          {"nearest floats", gpu::nearest_source(DType::float32, false), 0},
          {"nearest doubles by dot product", gpu::nearest_source(DType::float64, true), 0},
          {"scatter-add of floats", gpu::scatter_add_source(DType::float32, DType::int64), 0},
          {"scatter-add of integers", gpu::scatter_add_source(DType::int64, DType::int32), 0},
          {"scatter-add's leaders", gpu::leaders_source(), 0},
          {"linear scan", scan(Op::add, DType::float32, 1), 0},
          {"wide linear scan", scan(Op::add, DType::float64, 128)},
          {"running product", scan(Op::multiply, DType::float32, 3)},
          {"running sum of integers", scan(Op::add, DType::int64, 1)},
          {"running maximum", scan(Op::maximum, DType::float32, 2)},
          {"gathered rows", gathered_sum(Along::row, 64), 0},
          {"gathered strided rows", gathered_sum(Along::row, 64, RowStrides{}), 0},
          {"gathered strided segments", gathered_sum(Along::position, 1, RowStrides{}), 0},
          {"gathered segments", gathered_sum(Along::position, 1), 0}};
}

}  // namespace

std::vector<Case> portable_cases() {
  std::vector<Case> cases = indexing_cases();
  cases.push_back({"mask", gpu::mask_source(), 0});
  cases.push_back({"window sums", gpu::window_source(Op::add, DType::float32), 0});
  cases.push_back({"window minima", gpu::window_source(Op::minimum, DType::int64), 0});
  cases.push_back({"search", gpu::search_source(DType::float64), 0});
  cases.push_back({"lengths", gpu::length_source()});
  cases.push_back({"tables", gpu::table_source()});
  cases.push_back({"exp", unary(), 0});
  cases.push_back({"leading rows", leading_rows({}, 2)});
  cases.push_back({"leading strided rows", leading_rows({.strides = RowStrides{}}, 3)});
  cases.push_back({"join", cuda_engine::join_source()});
  for (int unit = 1; unit <= 16; unit *= 2) {
    cases.push_back({message("move in multiprocessors of ", unit), gpu::move_source(unit)});
    cases.push_back({message("scatter in units of ", unit), gpu::scatter_source(unit)});
  }
  for (int i = 0; i < kDTypes; ++i) {
    const auto dtype = static_cast<DType>(i);
    cases.push_back({message("casts of ", dtype), every_cast(dtype)});
  }
  for (const gpu::MatmulLayout& layout : {gpu::MatmulLayout(DType::float32, true, false),
                                          gpu::MatmulLayout(DType::uint64, false, true)}) {
    cases.push_back({"matmul of " + layout.key(), gpu::matmul_source(layout)});
  }
  // One width for each size of pack, and for teams of one, two, four and eight warps.
  constexpr std::array kWidths = {1, 2, 8, 3, 128, 129};
  for (std::size_t i = 0; i < kWidths.size(); ++i) {
    const DType dtype = kComputeTypes[i];
    cases.push_back({message("ops on ", dtype), every_op(dtype)});
    cases.push_back({message("reductions of ", dtype), every_reduction(dtype, kWidths[i])});
  }
  static Buffer ids;
  cases.push_back({"dense norm", dense_norm(DType::bfloat16, {4, 12, 8}), 0});
  cases.push_back(
      {"long dense norm of gathered rows",
       dense_norm(DType::float32, {1, 64, 0, 3}, {.along = Along::position, .ids = {&ids}}), 0});
  for (const int width : {1, 128}) {
    cases.push_back({message("softmax at width ", width), softmax(DType::bfloat16, width)});
    cases.push_back({message("layouts at width ", width), every_layout(width)});
    cases.push_back({message("no pass at width ", width), no_pass(width)});
  }
  return cases;
}

}  // namespace serrate::detail
