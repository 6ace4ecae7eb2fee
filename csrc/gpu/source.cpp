// The sources of the map, move and sort families, and of the kernels on lengths.
#include "gpu/source.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "gpu/arguments.hpp"
#include "gpu/emitter.hpp"
#include "gpu/kernel_text.hpp"

namespace serrate::detail::gpu {
namespace {

// Statements that compute every value of a map, then assign its stores. `element` gives the C
// expression for an element of the operand with the given member name and index.
template <class Element>
std::string map_steps(const Program& program, Element element) {
  const Namer name = [](int instruction) { return message("v", instruction); };
  const auto input = [&element](int slot) { return element(message("in", slot), slot); };
  std::string text;
  for (int i = 0; i < std::ssize(program.instructions); ++i) {
    const Instruction& step = program.instructions[i];
    text += message("  const ", type_name(step.type), " ", name(i), " = ",
                    expression(program, i, name, input(step.slot)), ";\n");
  }
  for (int i = 0; i < std::ssize(program.stores); ++i) {
    const Store& store = program.stores[i];
    text += message("  ", element(message("out", i), std::ssize(program.inputs) + i), " = ",
                    to_storage(store.storage, name(store.value)), ";\n");
  }
  return text;
}

std::string map_element(const Program& program) {
  const auto in_memory = [](const std::string& member, std::int64_t operand) {
    return message("operands->", member, "[places[", operand, "]]");
  };
  return message("INLINE void map_element(const Operands* operands, const i64* places) {\n",
                 map_steps(program, in_memory), "}\n");
}

std::string map_pack(const Program& program) {
  std::string before;
  std::string after;
  for (const Instruction& step : program.instructions) {
    if (step.kind != Kind::load) continue;
    const int i = step.slot;
    const std::string pack = message("Pack_", type_name(program.inputs[i]));
    const std::string address = message("(operands->in", i, " + places[", i, "])");
    before += message("  ", pack, " in", i, ";\n  if (repeats[", i, "]) {\n    EACH_COLUMN in", i,
                      ".at[c] = *", address, ";\n  } else {\n    in", i, " = *(GLOBAL const ", pack,
                      "*)", address, ";\n  }\n");
  }
  for (std::size_t i = 0; i < program.stores.size(); ++i) {
    const std::string pack = message("Pack_", type_name(program.stores[i].storage));
    before += message("  ", pack, " out", i, ";\n");
    after += message("  *(GLOBAL ", pack, "*)(operands->out", i, " + places[",
                     program.inputs.size() + i, "]) = out", i, ";\n");
  }
  const auto in_pack = [](const std::string& member, std::int64_t) { return member + ".at[c]"; };
  return message(
      "INLINE void map_pack(const Operands* operands, const i64* places, const bool* repeats) {\n",
      before, "  EACH_COLUMN {\n", map_steps(program, in_pack), "  }\n", after, "}\n");
}

// With no more threads than can each have this much shared memory.
Target with_shared_bytes(Target target, i64 bytes) {
  while (target.threads > 1 && target.threads * bytes > target.shared_bytes) target.threads /= 2;
  return target;
}

}  // namespace

int vector_elements(const Program& program) {
  int widest = 1;
  for (const DType input : program.inputs) widest = std::max(widest, size_of(input));
  for (const Store& store : program.stores) widest = std::max(widest, size_of(store.storage));
  return 16 / widest;
}

bool layout_fits(const Program& program, const Target& target) {
  const i64 operands = std::ssize(program.inputs) + std::ssize(program.stores);
  const i64 words = operands * (kMapAxes + kBufferWords) + std::ssize(program.scalars) +
                    (program.checks ? kBufferWords : 0);
  return i64{sizeof(MapShape)} + 8 * words <= target.parameter_bytes;
}

Source map_source(const Program& program, const Target& target) {
  return {message(declarations(program, vector_elements(program), target),
                  define("OPERANDS", std::ssize(program.inputs) + std::ssize(program.stores)),
                  define("LAYOUT_FITS", layout_fits(program, target) ? 1 : 0), map_element(program),
                  map_pack(program), kMapText),
          {"map"},
          target};
}

Source move_source(int unit_bytes, const Target& target) {
  const Target fitted = with_shared_bytes(target, kPackThreadBytes);
  const std::string unit =
      unit_bytes == 16 ? "struct ALIGNED(16) { u64 words[2]; }" : message("u", 8 * unit_bytes);
  return {message(common_text(fitted), define("UNIT_BYTES", unit_bytes), "typedef ", unit,
                  " Unit;\n", kMoveText),
          {"pack", "unpack", "scatter"},
          fitted};
}

int digit_bits(const Target& target) { return target.has_warps() ? 8 : 4; }

Source sort_source(int key_bytes, const Target& target) {
  const i64 warp_bytes = i64{sizeof(std::uint32_t)} << digit_bits(target);
  const Target fitted = with_shared_bytes(target, warp_bytes / target.warp);
  return {message(common_text(fitted), "#define KEY u", 8 * key_bytes, "\n",
                  define("DIGIT_BITS", digit_bits(target)), kPiecesText, kSortText),
          {"sort_segments", "count_chunks", "deal_chunks", "measure_groups"},
          fitted};
}

Source length_source(const Target& target) {
  constexpr int kMaxWarps = 64;  // Each thread of a scan adds up the sums of all its block's warps.
  Target fitted = with_shared_bytes(target, sizeof(LengthRange) + sizeof(u64));
  fitted.threads = std::min(fitted.threads, kMaxWarps * target.warp);
  return {message(common_text(fitted), kOffsetsText, kScheduleText),
          {"measure_lengths", "write_offsets", "build_schedule"},
          fitted};
}

}  // namespace serrate::detail::gpu
