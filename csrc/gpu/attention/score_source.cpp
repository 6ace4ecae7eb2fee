#include "gpu/attention/score_source.hpp"

#include <algorithm>
#include <vector>

#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"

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

std::string loaded_input(const ScoreInput& input, int slot) {
  switch (input.source) {
    case ScoreSource::score: return "score";
    case ScoreSource::head: return "head";
    case ScoreSource::query: return "query";
    case ScoreSource::key: return "key";
    default: return message("operands->in", slot, "[segment * (i64)", input.segment_stride, "]");
  }
}

// Empty if the instruction has no faster form.
std::string approximation(const Program& program, int index, const Namer& name) {
  const Instruction& instruction = program.instructions[index];
  if (instruction.kind != Kind::apply || instruction.type != DType::float32) return "";
  const Op op = instruction.op;
  if (op == Op::tanh || op == Op::sech_squared || op == Op::divide || op == Op::divide_cotangent) {
    return "fast_" + expression(program, index, name, "");
  }
  if (op != Op::add && op != Op::subtract) return "";
  for (const int side : {1, 0}) {
    const Instruction& product = program.instructions[instruction.args[side]];
    if (product.kind != Kind::apply || product.op != Op::multiply) continue;
    const auto sign = [op](bool is_second) { return op == Op::subtract && is_second ? "-" : ""; };
    return message("fma(", sign(side == 1), name(product.args[0]), ", ", name(product.args[1]),
                   ", ", sign(side == 0), name(instruction.args[1 - side]), ")");
  }
  return "";
}

// A branch for each pair would keep a tile's lookups from overlapping, so a bad index is only
// remembered: the first, since later checks see the BAD_ID that it became. The backward pass never
// looks, since the forward pass had the same pairs.
constexpr std::string_view kDeferredChecks = R"(
INLINE i64 defer_check(HeadValues* of_head, bool is_seen, int indexer, bool wraps, i64 index, i64 size) {
  const i64 position = wraps && index < 0 ? index + size : index;
  const bool is_bad = (u64)position >= (u64)size;
  const bool is_first = is_bad && is_seen && of_head->bad_indexer == 0;
  of_head->bad_index = is_first ? index : of_head->bad_index;
  of_head->bad_size = is_first ? size : of_head->bad_size;
  of_head->bad_indexer = is_first ? indexer + 1 : of_head->bad_indexer;
  return is_bad ? BAD_ID : position;
}
#define check_index(fault, indexer, wraps, index, size) defer_check(of_head, is_seen, indexer, wraps, index, size)
INLINE void note_bad_index(const Operands* operands, const HeadValues* of_head) {
  if (of_head->bad_indexer == 0) return;
  note_fault(operands->fault, kBadIndex, of_head->bad_indexer - 1, of_head->bad_index, of_head->bad_size);
}
)";

}  // namespace

std::string score_functions(const ScoreProgram& score, bool approximates) {
  std::string members = "  i64 bad_index, bad_size;\n  int bad_indexer;\n";
  std::string for_head;
  std::string for_pair;
  std::string results = "score, 1, 1";
  const Program* const program = score.program;
  if (program != nullptr) {
    const std::vector<bool> changes =
        depends_on(score, {ScoreSource::score, ScoreSource::query, ScoreSource::key});
    const std::vector<bool> takes_score = depends_on(score, {ScoreSource::score});
    const Namer name = [&](int i) { return message(changes[i] ? "v" : "of_head->v", i); };
    for (int i = 0; i < std::ssize(program->instructions); ++i) {
      const Instruction& instruction = program->instructions[i];
      const std::string loaded =
          instruction.kind == Kind::load
              ? loaded_input(score.inputs[instruction.slot], instruction.slot)
              : "";
      std::string value = approximates && takes_score[i] ? approximation(*program, i, name) : "";
      if (value.empty()) value = expression(*program, i, name, loaded);
      const std::string declaration = message("  ", type_name(instruction.type), " v", i);
      if (changes[i]) {
        for_pair += message(declaration, " = ", value, ";\n");
      } else {
        members += declaration + ";\n";
        for_head += message("  ", name(i), " = ", value, ";\n");
      }
    }
    const auto result = [&](int store, const char* otherwise) {
      return store >= 0 ? name(program->stores[store].value) : otherwise;
    };
    results = message(result(score.score, "score"), ", ", result(score.slope, "1"), ", ",
                      result(score.dropout, "1"));
  }
  return message(
      "typedef struct {\n", members,
      "} HeadValues;\n"
      "typedef struct { Number score, slope, dropout; } Scored;\n",
      program != nullptr && program->checks ? kDeferredChecks
                                            : "#define note_bad_index(operands, of_head)\n",
      "INLINE HeadValues head_values(const Operands* operands, int segment, int head) {\n"
      "  const bool is_seen = true;\n  HeadValues values = {0};\n  HeadValues* const of_head = "
      "&values;\n",
      for_head,
      "  return values;\n}\n"
      "INLINE Scored scored(const Operands* operands, HeadValues* of_head, Number score, "
      "int query, int key, bool is_seen) {\n",
      for_pair, "  const Scored pair = {", results, "};\n  return pair;\n}\n");
}

}  // namespace serrate::detail::gpu
