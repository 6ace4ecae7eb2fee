#include "gpu/map/source.hpp"

#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/kernel_text.hpp"

namespace serrate::detail::gpu {
namespace {

// Statements that compute every value of a map for column `c` of its packs, then assign its stores.
std::string map_body(const Program& program) {
  const Namer name = [](int index) { return message("v", index); };
  std::string text;
  for (int i = 0; i < std::ssize(program.instructions); ++i) {
    const Instruction& instruction = program.instructions[i];
    text += message("  const ", type_name(instruction.type), " ", name(i), " = ",
                    expression(program, i, name, message("in", instruction.slot, ".at[c]")), ";\n");
  }
  for (int i = 0; i < std::ssize(program.stores); ++i) {
    const Store& store = program.stores[i];
    text += message("  out", i, ".at[c] = ", to_storage(store.storage, name(store.value)), ";\n");
  }
  return text;
}

// Loads and stores with the macros of kernels/map_packs.h.
std::string map_pack(const Program& program) {
  std::string before;
  std::string after;
  for (const Instruction& instruction : program.instructions) {
    if (instruction.kind != Kind::load) continue;
    const int i = instruction.slot;
    before += message("  Pack_", type_name(program.inputs[i]), " in", i, ";\n  LOAD(Pack_",
                      type_name(program.inputs[i]), ", in", i, ", ", i, ")\n");
  }
  for (std::size_t i = 0; i < program.stores.size(); ++i) {
    const std::string_view type = type_name(program.stores[i].storage);
    before += message("  Pack_", type, " out", i, ";\n");
    after += message("  STORE(Pack_", type, ", out", i, ", ", program.inputs.size() + i, ")\n");
  }
  return message(
      "INLINE void map_pack(const Operands* operands, const ThreadElements* elements) {\n", before,
      "  EACH_COLUMN {\n", map_body(program), "  }\n", after, "}\n");
}

}  // namespace

bool layout_fits(const Program& program, const Target& target) {
  const i64 operands = std::ssize(program.inputs) + std::ssize(program.stores);
  const i64 words =
      (operands + (program.checks ? 1 : 0)) * kBufferWords + std::ssize(program.scalars);
  return i64{sizeof(MapShape)} + operands * i64{sizeof(MapStrides)} + 8 * words <=
         target.parameter_bytes;
}

Source map_source(const Program& program, const Target& target) {
  return {message(declarations(program, vector_elements(program), target),
                  define("OPERANDS", std::ssize(program.inputs) + std::ssize(program.stores)),
                  define("LAYOUT_FITS", layout_fits(program, target) ? 1 : 0), kMapArgumentsText,
                  kMapPacksText, map_pack(program), kMapText),
          {"map"},
          target};
}

}  // namespace serrate::detail::gpu
