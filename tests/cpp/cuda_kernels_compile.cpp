// Compiles every skeleton, every op on every compute type, and every conversion with NVRTC. It
// needs no GPU. SERRATE_NVRTC names the library; without it the test is skipped. An argument keeps
// only the cases with that text in their name, such as "softmax" or "sm_90".
#include <elf.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <thread>
#include <utility>
#include <vector>

#include "core/message.hpp"
#include "core/settings.hpp"
#include "cuda/attention/source.hpp"
#include "cuda/compiler.hpp"
#include "cuda/join/launch.hpp"
#include "cuda/matmul/source.hpp"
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
#include "program/builder.hpp"

namespace serrate::detail {
namespace {

constexpr int kSkipped = 77;
// The portable kernels differ only in whether they have the instructions of sm_80.
constexpr std::array kArchitectures = {75, 90};
constexpr std::array kComputeTypes = {DType::float32, DType::float64, DType::int32,
                                      DType::int64,   DType::uint32,  DType::uint64};
constexpr int kDTypes = static_cast<int>(DType::float64) + 1;

struct Case {
  std::string name;
  gpu::Source source;
  std::uint32_t stack_bytes = UINT32_MAX;  // The most that one of its kernels may use.
  int architecture = 0;
};

template <class... Terms>
Term apply(ProgramBuilder& builder, Op op, Terms... operands) {
  return builder.apply(op, std::array{operands...});
}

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

constexpr std::array<cuda_engine::Chip, 4> kChips = {
    {{90, 227 << 10}, {80, 163 << 10}, {86, 99 << 10}, {90, 227 << 10}}};
constexpr std::array kFloats = {DType::bfloat16, DType::float16, DType::float32, DType::float64};

bool presets_fit() {
  for (const cuda_engine::Chip& chip : kChips) {
    for (const DType dtype : kFloats) {
      for (int i = 0; i < 4; ++i) {
        for (const auto& preset : cuda_engine::matmul_presets({dtype, i % 2 == 1, i >= 2}, chip)) {
          if (preset.stages < 2 || preset.shared_bytes > chip.shared_bytes) return false;
        }
      }
    }
  }
  return true;
}

// Every chip has every dtype, and between them each dtype has every layout.
void add_tensor_core_cases(std::vector<Case>& cases) {
  constexpr std::uint32_t kFewWords = 32;  // Far less than sums in local memory would take.
  int turn = 0;
  for (const DType dtype : kFloats) {
    for (int i = 0; i < std::ssize(kChips); ++i) {
      const gpu::MatmulLayout layout(dtype, (turn + i) % 2 == 1, (turn + i) % 4 >= 2);
      const cuda_engine::Chip& chip = kChips[i];
      cases.push_back({"tensor cores for " + layout.key(), cuda_engine::matmul_source(layout, chip),
                       kFewWords, chip.architecture});
    }
    turn += 2;
  }
}

// gelu(product + bias) + residual, stored or reduced, on each kind of kernel.
void add_epilogue_cases(std::vector<Case>& cases) {
  static Buffer buffer;
  const auto add = [&](DType dtype, std::optional<Reducer> reducer, const cuda_engine::Chip& chip,
                       int preset, bool in_registers = false) {
    ProgramBuilder builder;
    const Term product = builder.load(0, compute_type(dtype), Level::row);
    const auto input = [&](int tag) {
      return builder.cast(builder.load(tag, dtype, Level::row), product.dtype);
    };
    const Term active = apply(builder, Op::gelu, apply(builder, Op::add, product, input(1)));
    builder.store(builder.cast(apply(builder, Op::add, active, input(2)), dtype), Level::row);
    const ProgramPtr program = builder.finish().program;
    const std::array<MatmulOperand, 3> inputs = {{{}, {{&buffer}, 0, 1}, {{&buffer}, 64, 1}}};
    const std::array<Memory, 1> outputs = {{{&buffer}}};
    const MatmulLaunch launch = {
        .dtype = dtype,
        .columns = 64,
        .epilogue = {
            .program = program.get(), .inputs = inputs, .outputs = outputs, .reducer = reducer}};
    const gpu::MatmulLayout layout(launch);
    const bool is_portable = !cuda_engine::suits_tensor_cores(launch, chip);
    const gpu::EpilogueForm form(launch,
                                 is_portable    ? 4
                                 : in_registers ? cuda_engine::kRegisterPack
                                                : cuda_engine::kStagedPack,
                                 in_registers);
    constexpr std::uint32_t kFewWords = 128;
    cases.push_back({message("epilogue on ", dtype, form.key(), " ", preset),
                     is_portable
                         ? gpu::matmul_source(layout, form, preset)
                         : cuda_engine::matmul_source(
                               launch, form, cuda_engine::matmul_presets(layout, chip)[preset]),
                     kFewWords, chip.architecture});
  };
  for (const std::optional<Reducer> reducer : {std::optional<Reducer>(), {Reducer::max}}) {
    add(DType::bfloat16, reducer, kChips[0], reducer ? 4 : 2);
    add(DType::bfloat16, reducer, kChips[0], 2, true);
    add(DType::float16, reducer, kChips[2], reducer ? 1 : 0);
    add(DType::float32, reducer, kChips[0], reducer ? 0 : 2);
  }
  add(DType::float64, {}, kChips[1], 1);
}

// With a soft cap, and a bias that it looks up by the key's position.
void add_attention_cases(std::vector<Case>& cases) {
  ProgramBuilder builder;
  const Term capped = apply(builder, Op::tanh, builder.load(0, DType::float32, Level::row));
  const Term key = builder.cast(builder.load(1, DType::int32, Level::row), DType::int64);
  const Term index = builder.check(Indexer::index, key, builder.scalar(0, DType::int64));
  builder.store(apply(builder, Op::add, capped, builder.lookup(2, DType::float32, index)),
                Level::row);
  const ProgramPtr program = builder.finish().program;
  const std::array<ScoreInput, 3> inputs = {{{ScoreSource::score}, {ScoreSource::key}, {}}};
  const auto add = [&](DType dtype, int keys, int values, gpu::AttentionPass pass, bool scores,
                       cuda_engine::Chip chip) {
    constexpr std::uint32_t kFewWords = 128;
    AttentionLaunch launch = {.dtype = dtype, .key_width = keys, .value_width = values};
    if (pass != gpu::AttentionPass::forward) launch.gradients.emplace();
    if (scores) launch.score = {.program = program.get(), .inputs = inputs, .score = 0};
    cases.push_back({gpu::attention_variant(launch),
                     cuda_engine::suits_tensor_cores(launch, chip)
                         ? cuda_engine::attention_source(launch, chip)
                         : gpu::attention_source(launch, pass),
                     scores ? UINT32_MAX : kFewWords, chip.architecture});
  };
  using enum gpu::AttentionPass;
  for (const auto pass : {forward, query_gradient, key_gradients}) {
    add(DType::float16, 128, 72, pass, false, {75});
    add(DType::float64, 3, 5, pass, false, kChips[0]);
    if (pass == key_gradients) break;  // On tensor cores, both backward passes have one source.
    add(DType::bfloat16, 64, 64, pass, false, kChips[0]);
    add(DType::float16, 24, 8, pass, true, kChips[1]);
  }
  add(DType::bfloat16, 256, 256, forward, false, kChips[2]);
  cases.push_back({"attention schedule", gpu::tile_schedule_source(), 0, kChips[0].architecture});
}

bool attention_presets_fit() {
  for (const cuda_engine::Chip& chip : kChips) {
    for (int width = 8; width <= 256; width += 8) {
      const AttentionLaunch launch = {.key_width = width, .value_width = std::max(width, 128)};
      for (int pass = 0; pass < 3; ++pass) {
        for (const auto& preset :
             attention_presets(launch, static_cast<gpu::AttentionPass>(pass), chip).kernels) {
          if (preset.columns < 16 || preset.shared_bytes > chip.shared_bytes) return false;
        }
      }
    }
  }
  return true;
}

std::vector<Case> all_cases() {
  std::vector<Case> cases;
  add_tensor_core_cases(cases);
  add_attention_cases(cases);
  add_epilogue_cases(cases);
  for (Case& each : portable_cases()) {
    for (const int architecture : kArchitectures) {
      each.architecture = architecture;
      cases.push_back(each);
    }
  }
  return cases;
}

template <class T>
T read_at(std::string_view bytes, std::size_t offset) {
  T value = {};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof(value), offset);
  return value;
}

std::string_view section_of(std::string_view cubin, std::string_view name) {
  const auto file = read_at<Elf64_Ehdr>(cubin, 0);
  const auto section = [&](int index) {
    const auto header = read_at<Elf64_Shdr>(cubin, file.e_shoff + index * sizeof(Elf64_Shdr));
    return std::pair(header.sh_name, cubin.substr(header.sh_offset, header.sh_size));
  };
  const std::string_view names = section(file.e_shstrndx).second;
  for (int i = 0; i < file.e_shnum; ++i) {
    const auto [start, bytes] = section(i);
    if (names.substr(start, names.find('\0', start) - start) == name) return bytes;
  }
  return {};
}

// This section states each kernel's stack frame as a tag, the kernel's symbol, and the bytes.
std::uint32_t largest_stack(std::string_view cubin) {
  constexpr std::string_view kTag("\x04\x11\x08\x00", 4);
  const std::string_view info = section_of(cubin, ".nv.info");
  std::size_t at = info.find(kTag);
  if (at == std::string_view::npos) return UINT32_MAX;
  std::uint32_t largest = 0;
  for (; at != std::string_view::npos; at = info.find(kTag, at + 1)) {
    largest = std::max(largest, read_at<std::uint32_t>(info, at + 8));
  }
  return largest;
}

bool compiles(const cuda_engine::Compiler& compiler, const Case& each) {
  try {
    const std::string cubin = compiler.compile(each.source.text, each.architecture);
    for (const char* kernel : each.source.kernels) {
      if (cubin.find(message(".text.", kernel)) == std::string::npos) fail<Error>("no ", kernel);
    }
    if (largest_stack(cubin) > each.stack_bytes) fail<Error>("it uses too much stack");
    return true;
  } catch (const Error& error) {
    std::printf("%s, sm_%d: %s\n", each.name.c_str(), each.architecture, error.what());
    return false;
  }
}

bool reads_signatures(const cuda_engine::Compiler& compiler) {
  const std::string source = R"(
    typedef float real;
    extern "C" __global__ void plain(const real* __restrict__ x, unsigned n) {}
    namespace own { __global__ void mangled(long long* x) {} }
    __global__ void bare() {}
    __device__ void helper(int n) {})";
  const auto signature = [&](const char* name) { return compiler.signature(source, name, 80); };
  return signature("plain") == "plain float const*, unsigned int" &&
         signature("own::mangled") == "_ZN3own7mangledEPx long long*" &&
         signature("bare") == "_Z4barev " && signature("helper").empty() &&
         signature("missing").empty();
}

int compile_all(std::string_view filter) {
  const std::string library = environment("SERRATE_NVRTC");
  if (library.empty()) {
    std::puts("skipped: SERRATE_NVRTC is not set");
    return kSkipped;
  }
  const cuda_engine::Compiler compiler(library);
  if (!reads_signatures(compiler)) {
    std::puts("the signatures of a user's kernels are wrong");
    return 1;
  }
  if (!presets_fit() || !attention_presets_fit()) {
    std::puts("a kernel needs more shared memory than its chip has");
    return 1;
  }
  std::vector<Case> cases = all_cases();
  std::erase_if(cases, [filter](const Case& each) {
    return message(each.name, ", sm_", each.architecture).find(filter) == std::string::npos;
  });
  const std::size_t jobs = cases.size();
  std::atomic<std::size_t> next = 0;
  std::atomic<std::size_t> passed = 0;
  std::vector<std::thread> workers(std::clamp(std::thread::hardware_concurrency(), 1U, 8U));
  for (std::thread& worker : workers) {
    worker = std::thread([&] {
      for (std::size_t job = next++; job < jobs; job = next++) {
        if (compiles(compiler, cases[job])) ++passed;
      }
    });
  }
  for (std::thread& worker : workers) worker.join();
  std::printf("%zu of %zu sources compiled\n", passed.load(), jobs);
  return passed == jobs ? 0 : 1;
}

}  // namespace
}  // namespace serrate::detail

int main(int count, char** arguments) {
  return serrate::detail::compile_all(count > 1 ? arguments[1] : "");
}
