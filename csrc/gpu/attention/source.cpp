#include "gpu/attention/source.hpp"

#include <algorithm>
#include <bit>
#include <vector>

#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/kernel_text.hpp"

namespace serrate::detail::gpu {
namespace {

// Which instructions depend on an input from one of these sources.
std::vector<bool> depends_on(const ScoreProgram& score,
                             std::initializer_list<ScoreSource> sources) {
  std::vector<bool> depends;
  for (const Instruction& instruction : score.program->instructions) {
    const bool loads = instruction.kind == Kind::load &&
                       std::ranges::count(sources, score.inputs[instruction.slot].source) > 0;
    depends.push_back(loads || std::ranges::any_of(instruction.args,
                                                   [&](int i) { return i >= 0 && depends[i]; }));
  }
  return depends;
}

bool has_fast_form(const Instruction& instruction) {
  return instruction.kind == Kind::apply && instruction.type == DType::float32 &&
         (instruction.op == Op::tanh || instruction.op == Op::divide ||
          instruction.op == Op::divide_cotangent);
}

std::string loaded_input(const ScoreInput& input, int slot) {
  switch (input.source) {
    case ScoreSource::score: return "score";
    case ScoreSource::head: return "head";
    case ScoreSource::query: return "query";
    case ScoreSource::key: return "key";
    default: return message("operands->in", slot, "[segment * (i64)", input.segment_stride, "]");
  }
}

std::string score_functions(const ScoreProgram& score, bool approximates) {
  std::string members = "  int none;\n";
  std::string for_head;
  std::string for_pair;
  std::string results = "score, 1, 1";
  if (const Program* program = score.program) {
    const std::vector<bool> changes =
        depends_on(score, {ScoreSource::score, ScoreSource::query, ScoreSource::key});
    const std::vector<bool> takes_score = depends_on(score, {ScoreSource::score});
    const Namer name = [&](int i) { return message(changes[i] ? "v" : "of_head->v", i); };
    if (program->checks)
      for_pair =
          "  Operands own = *operands;\n  if (!is_seen) own.fault = 0;\n  operands = &own;\n";
    for (int i = 0; i < std::ssize(program->instructions); ++i) {
      const Instruction& instruction = program->instructions[i];
      const std::string loaded =
          instruction.kind == Kind::load
              ? loaded_input(score.inputs[instruction.slot], instruction.slot)
              : "";
      const std::string assignment =
          message(name(i), " = ",
                  approximates && takes_score[i] && has_fast_form(instruction) ? "fast_" : "",
                  expression(*program, i, name, loaded), ";\n");
      if (changes[i]) {
        for_pair += message("  const ", type_name(instruction.type), " ", assignment);
      } else {
        members += message("  ", type_name(instruction.type), " v", i, ";\n");
        for_head += "  " + assignment;
      }
    }
    const auto result = [&](int store, const char* otherwise) {
      return store >= 0 ? name(program->stores[store].value) : otherwise;
    };
    const std::string dropout =
        score.dropout >= 0 ? "is_seen ? " + result(score.dropout, "") + " : 0" : "1";
    results = message(result(score.score, "score"), ", ", result(score.slope, "1"), ", ", dropout);
  }
  return message(
      "typedef struct {\n", members,
      "} HeadValues;\n"
      "typedef struct { Number score, slope, dropout; } Scored;\n"
      "INLINE HeadValues head_values(const Operands* operands, int segment, int head) {\n"
      "  HeadValues values = {0};\n  HeadValues* const of_head = &values;\n",
      for_head,
      "  return values;\n}\n"
      "INLINE Scored scored(const Operands* operands, const HeadValues* of_head, Number score, "
      "int query, int key, bool is_seen) {\n",
      for_pair, "  const Scored pair = {", results, "};\n  return pair;\n}\n");
}

// How the portable kernels lay threads over a tile.
struct RowLayout {
  RowLayout(const AttentionLaunch& attention, const Target& target) {
    constexpr i64 kThreadBytes = 128;  // Of each row, so that four fit in registers.
    const i64 size = size_of(compute_type(attention.dtype));
    const i64 widest = std::max(attention.key_width, attention.value_width);
    pack = std::min(attention.alignment() / size_of(attention.dtype), 16 / size);
    lanes = std::min<i64>(
        static_cast<i64>(std::bit_ceil<u64>(divide_up(widest * size, kThreadBytes))), target.warp);
    holds_rows = target.hides_latency() && widest * size <= 2 * kThreadBytes * lanes;
    const auto padded = [&](i64 width) { return divide_up(width, pack * lanes) * pack * lanes; };
    const i64 row_bytes = (padded(attention.key_width) + padded(attention.value_width) + 2) * size;
    stage_rows = static_cast<i64>(
        std::bit_floor<u64>(std::clamp<i64>(target.shared_bytes / row_bytes, 1, 32)));
  }

  i64 pack;
  i64 lanes;
  i64 stage_rows;
  bool holds_rows;
};

}  // namespace

std::string attention_variant(const AttentionLaunch& attention) {
  const ScoreProgram& score = attention.score;
  std::string variant =
      message(attention.gradients ? "attention gradients " : "attention ", attention.dtype, " ",
              attention.key_width, " ", attention.value_width);
  if (score.program == nullptr) return variant;
  variant += message(" ", score.score, " ", score.slope, " ", score.dropout);
  for (const ScoreInput& input : score.inputs) {
    variant += message(" ", static_cast<int>(input.source), ":", input.segment_stride);
  }
  return variant;
}

std::string attention_preamble(const AttentionLaunch& attention, const Target& target,
                               std::string_view fast_math) {
  const ScoreProgram& score = attention.score;
  const std::string_view number = type_name(compute_type(attention.dtype));
  const std::string operands =
      score.program != nullptr
          ? declarations(*score.program, 1, target)
          : common_text(target) +
                "typedef struct { u64 none; } Operands;\n#define OPERAND_PARAMETERS u64 none\n"
                "#define OPERAND_NAMES none\n";
  return message(operands, number_types(attention.dtype), "#define number_of_bits(bits) ", number,
                 "_of_bits(bits)\n#define shuffle_number(x, distance) warp_shuffle_xor(", number,
                 ", x, distance)\n", define("BACKWARD", attention.gradients ? 1 : 0),
                 define("KEY_WIDTH", attention.key_width),
                 define("VALUE_WIDTH", attention.value_width),
                 define("HAS_SCORE", score.score >= 0 ? 1 : 0), fast_math,
                 score_functions(score, !fast_math.empty()), kAttentionArgumentsText, kTileTaskText,
                 kAttentionTilesText);
}

Source attention_source(const AttentionLaunch& attention, const Target& target) {
  const RowLayout layout(attention, target);
  Target fitted = target;
  fitted.threads = static_cast<int>(std::min<i64>(target.threads, kWarpThreads * layout.lanes));
  const i64 at_once = layout.holds_rows ? std::min<i64>(layout.stage_rows, 4) : 1;
  Source source = {
      message(attention_preamble(attention, fitted), define("PACK", layout.pack),
              define("LANES", layout.lanes), define("HOLDS_ROWS", layout.holds_rows ? 1 : 0),
              define("STAGE_ROWS", layout.stage_rows), define("ROWS_AT_ONCE", at_once),
              kPortableAttentionText),
      {"attend"},
      fitted};
  if (attention.gradients) source.kernels = {"query_gradient", "key_gradients"};
  return source;
}

int attention_tile_rows(const AttentionLaunch& attention, const Target& target) {
  return target.threads / static_cast<int>(RowLayout(attention, target).lanes);
}

Source tile_schedule_source(const Target& target) {
  return {message(common_text(target), kSegmentArgumentsText, kTasksText, kAttentionArgumentsText,
                  kTileTaskText, kTileScheduleText),
          {"list_tiles"},
          target};
}

}  // namespace serrate::detail::gpu
