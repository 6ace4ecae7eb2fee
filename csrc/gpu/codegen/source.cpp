// The sources of the map, move and sort families, and of the kernels on lengths.
#include "gpu/codegen/source.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/kernel_text.hpp"
#include "gpu/runtime/arguments.hpp"

namespace serrate::detail::gpu {
namespace {

// Statements that compute every value of a map for column `c` of its packs, then assign its stores.
std::string map_steps(const Program& program) {
  const Namer name = [](int instruction) { return message("v", instruction); };
  std::string text;
  for (int i = 0; i < std::ssize(program.instructions); ++i) {
    const Instruction& step = program.instructions[i];
    text += message("  const ", type_name(step.type), " ", name(i), " = ",
                    expression(program, i, name, message("in", step.slot, ".at[c]")), ";\n");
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
  for (const Instruction& step : program.instructions) {
    if (step.kind != Kind::load) continue;
    const int i = step.slot;
    before += message("  Pack_", type_name(program.inputs[i]), " in", i, ";\n  LOAD(Pack_",
                      type_name(program.inputs[i]), ", in", i, ", ", i, ")\n");
  }
  for (std::size_t i = 0; i < program.stores.size(); ++i) {
    const std::string_view type = type_name(program.stores[i].storage);
    before += message("  Pack_", type, " out", i, ";\n");
    after += message("  STORE(Pack_", type, ", out", i, ", ", program.inputs.size() + i, ")\n");
  }
  return message("INLINE void map_pack(const Operands* operands, const Share* share) {\n", before,
                 "  EACH_COLUMN {\n", map_steps(program), "  }\n", after, "}\n");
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
  const i64 words =
      (operands + (program.checks ? 1 : 0)) * kBufferWords + std::ssize(program.scalars);
  return i64{sizeof(MapShape)} + operands * i64{sizeof(MapStrides)} + 8 * words <=
         target.parameter_bytes;
}

Source map_source(const Program& program, const Target& target) {
  return {message(declarations(program, vector_elements(program), target),
                  define("OPERANDS", std::ssize(program.inputs) + std::ssize(program.stores)),
                  define("LAYOUT_FITS", layout_fits(program, target) ? 1 : 0), kMapPacksText,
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
          {"measure_lengths", "write_offsets", "build_schedule", "clear_schedule"},
          fitted};
}

Source table_source(const Target& target) {
  const Source lengths = length_source(target);
  return {message(lengths.text, kCheckedTablesText),
          {"small_table", "widen_lengths", "check_table", "compare_tables", "spoil"},
          lengths.target};
}

}  // namespace serrate::detail::gpu
