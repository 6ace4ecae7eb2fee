#include "gpu/attention/source.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "core/message.hpp"
#include "gpu/attention/score_source.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/kernel_text.hpp"

namespace serrate::detail::gpu {
namespace {

// How the portable kernels lay threads over a tile.
struct RowLayout {
  RowLayout(const AttentionLaunch& attention, const Target& target) {
    constexpr i64 kThreadBytes = 64;  // Of each row, so that eight fit in registers.
    const i64 size = size_of(compute_type(attention.dtype));
    const i64 widest = std::max(attention.key_width, attention.value_width);
    pack = std::min(attention.alignment() / size_of(attention.dtype), 16 / size);
    lanes = static_cast<i64>(std::bit_ceil<u64>(divide_up(widest * size, kThreadBytes)));
    lanes = std::min<i64>(lanes, target.warp);
    holds_rows = target.hides_latency() && widest * size <= 4 * kThreadBytes * row_threads();
    const auto padded = [&](i64 width) { return divide_up(width, pack * lanes) * pack * lanes; };
    const i64 row_bytes = (padded(attention.key_width) + padded(attention.value_width)) * size +
                          statistics_bytes(attention);
    stage_rows = static_cast<i64>(
        std::bit_floor<u64>(std::clamp<i64>(target.shared_bytes / row_bytes, 1, 32)));
  }

  // The threads that it takes to hold a row.
  i64 row_threads() const { return std::max<i64>(lanes / 2, 1); }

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
                 ", x, distance)\n", define("KEY_WIDTH", attention.key_width),
                 define("VALUE_WIDTH", attention.value_width),
                 define("HAS_SCORE", score.score >= 0 ? 1 : 0), fast_math,
                 score_functions(score, !fast_math.empty()), kAttentionArgumentsText, kTileTaskText,
                 kAttentionTilesText);
}

int statistics_bytes(const AttentionLaunch& attention) {
  return 4 * size_of(compute_type(attention.dtype));
}

Source attention_source(const AttentionLaunch& attention, AttentionPass pass,
                        const Target& target) {
  constexpr std::array kNames = {"attend", "query_gradient", "key_gradients"};
  const RowLayout layout(attention, target);
  Target fitted = target;
  fitted.threads =
      static_cast<int>(std::min<i64>(target.threads, kWarpThreads * layout.row_threads()));
  const i64 at_once = layout.holds_rows ? std::min<i64>(layout.stage_rows, 4) : 1;
  return {message(attention_preamble(attention, fitted), define("PASS", static_cast<int>(pass)),
                  define("PACK", layout.pack), define("LANES", layout.lanes),
                  define("HOLDS_ROWS", layout.holds_rows ? 1 : 0),
                  define("STAGE_ROWS", layout.stage_rows), define("ROWS_AT_ONCE", at_once),
                  kPortableAttentionText),
          {kNames[static_cast<int>(pass)]},
          fitted};
}

int attention_tile_rows(const AttentionLaunch& attention, const Target& target) {
  return target.threads / static_cast<int>(RowLayout(attention, target).row_threads());
}

Source tile_schedule_source(const Target& target) {
  return {message(common_text(target), kSegmentArgumentsText, kTasksText, kAttentionArgumentsText,
                  kTileTaskText, kTileScheduleText),
          {"list_tiles"},
          target};
}

}  // namespace serrate::detail::gpu
