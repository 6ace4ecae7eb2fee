// The sources of the map and move families, and of the kernels on lengths.
#include "gpu/source.hpp"

#include <algorithm>

#include "core/message.hpp"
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
  for (std::size_t i = 0; i < program.inputs.size(); ++i) {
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

}  // namespace

int vector_elements(const Program& program) {
  int widest = 1;
  for (const DType input : program.inputs) widest = std::max(widest, size_of(input));
  for (const Store& store : program.stores) widest = std::max(widest, size_of(store.storage));
  return 16 / widest;
}

Source map_source(const Program& program) {
  return {message(declarations(program, vector_elements(program)),
                  define("OPERANDS", std::ssize(program.inputs) + std::ssize(program.stores)),
                  map_element(program), map_pack(program), kMapText),
          {"map"}};
}

Source move_source(int unit_bytes) {
  const std::string unit =
      unit_bytes == 16 ? "struct ALIGNED(16) { u64 words[2]; }" : message("u", 8 * unit_bytes);
  return {message(common_text(), define("UNIT_BYTES", unit_bytes), "typedef ", unit, " Unit;\n",
                  kMoveText),
          {"pack", "unpack"}};
}

Source length_source() {
  return {message(common_text(), kOffsetsText, kScheduleText),
          {"measure_lengths", "write_offsets", "build_schedule"}};
}

}  // namespace serrate::detail::gpu
