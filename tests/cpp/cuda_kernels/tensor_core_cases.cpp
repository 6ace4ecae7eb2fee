// Matmul, its epilogues and attention, for each kind of chip.
#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "cases.hpp"
#include "core/message.hpp"
#include "cuda/attention/source.hpp"
#include "cuda/matmul/source.hpp"
#include "gpu/matmul/source.hpp"

namespace serrate::detail {
namespace {

constexpr std::array<cuda_engine::Chip, 4> kChips = {
    {{90, 227 << 10}, {80, 163 << 10}, {86, 99 << 10}, {90, 227 << 10}}};
constexpr std::array kFloats = {DType::bfloat16, DType::float16, DType::float32, DType::float64};

bool matmul_presets_fit() {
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
void add_matmul_cases(std::vector<Case>& cases) {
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

}  // namespace

std::vector<Case> tensor_core_cases() {
  std::vector<Case> cases;
  add_matmul_cases(cases);
  add_attention_cases(cases);
  add_epilogue_cases(cases);
  return cases;
}

bool presets_fit() { return matmul_presets_fit() && attention_presets_fit(); }

}  // namespace serrate::detail
