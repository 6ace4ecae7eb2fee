#include "gpu/row_writer.hpp"

#include <algorithm>
#include <array>

#include "core/message.hpp"
#include "gpu/emitter.hpp"
#include "gpu/kernel_text.hpp"

namespace serrate::detail::gpu {
namespace {

constexpr int kHeldBytes = 96;     // Of the rows that a thread keeps in registers.
constexpr int kHeldElements = 32;  // Of each of its inputs.
constexpr int kMaxUnrolled = 600;  // Row-level steps in a sweep, which bounds the time to compile.
constexpr int kMaxTileRows = 384;  // Nearly always holds 32 segments with a mean length of 8.
constexpr int kTileBytes = 4608;   // For each warp.

// An upper bound on the size of a struct of packs of these dtypes.
int struct_bytes(const std::vector<DType>& members, int columns) {
  int widest = 1;
  for (const DType member : members) widest = std::max(widest, size_of(member));
  return widest * columns * std::max(1, static_cast<int>(members.size()));
}

}  // namespace

std::string structure(std::string_view name, const std::string& members) {
  return message("typedef struct {\n", members.empty() ? "  u8 none;\n" : members, "} ", name,
                 ";\n");
}

std::string function(std::string_view signature, const std::string& body) {
  return message("INLINE ", signature, " {\n", body, "}\n");
}

std::string each_column(const std::string& body) {
  return message("  EACH_COLUMN {\n", body, "  }\n");
}

std::string pack_of(DType dtype) { return message("Pack_", type_name(dtype)); }

RowWriter::RowWriter(const Program& program, std::span<const SegmentOperand> inputs)
    : program_(program), inputs_(inputs) {
  for (int i = 0; i < std::ssize(program.instructions); ++i) {
    if (step(i).kind == Kind::load) (varies(i) ? row_loads_ : known_loads_).push_back(i);
  }
}

std::string RowWriter::preamble(Geometry geometry, const Target& target) const {
  return message(declarations(program_, geometry.columns, target, inputs_),
                 constants(geometry, target), structures(), begin_segment(), load_row(),
                 store_row(), store_segment(), kPiecesText, kBatchText, "#line 1 \"program\"\n");
}

std::string RowWriter::constants(Geometry geometry, const Target& target) const {
  std::vector<DType> loaded;
  std::vector<DType> stored;
  loaded.reserve(row_loads_.size());
  for (const int i : row_loads_) loaded.push_back(step(i).storage);
  for (const Store& store : program_.stores) {
    if (store.level == Level::row) stored.push_back(store.storage);
  }
  int steps = 1;
  for (const Pass& pass : program_.passes) steps += static_cast<int>(pass.rows.size());

  const int row_bytes = struct_bytes(loaded, geometry.columns);
  const int cell_bytes = std::max(row_bytes, struct_bytes(stored, geometry.columns));
  const int fitting = std::min({kHeldBytes / row_bytes, kHeldElements / geometry.columns,
                                kMaxUnrolled / (steps * geometry.columns)});
  const int unroll = std::clamp(fitting, 1, target.unroll);
  const bool tiled = target.has_warps() && geometry.one_pack && !program_.passes.empty();
  const int tile_rows = std::min(kMaxTileRows, kTileBytes / cell_bytes / target.warp * target.warp);
  return message(define("LANES", geometry.lanes), define("ONE_PACK", geometry.one_pack ? 1 : 0),
                 define("DEPTH", geometry.depth), define("STRANDS", geometry.strands),
                 define("UNROLL", unroll), define("TILE_ROWS", tiled ? tile_rows : 0),
                 "enum { TILE_UNROLL = ", std::min(unroll, 4),
                 ", MERGE_UNROLL = ", std::min(target.unroll, 4), " };\n",
                 define("PASSES", std::ssize(program_.passes)),
                 define("REDUCING_PASSES", reducing_passes(program_)),
                 define("STORES_ROWS", stored.empty() ? 0 : 1));
}

std::string RowWriter::structures() const {
  std::string known;
  std::string row;
  std::string results;
  for (int i = 0; i < std::ssize(program_.instructions); ++i) {
    if (!varies(i)) known += message("  ", pack_of(step(i).type), " v", i, ";\n");
  }
  for (const int i : row_loads_) row += message("  ", input_declaration(step(i).slot), ";\n");
  for (const int i : stores_at(Level::row)) {
    results += message("  ", pack_of(program_.stores[i].storage), " out", i, ";\n");
  }
  return structure("Known", known) + structure("Row", row) + structure("Results", results);
}

bool RowWriter::varies(int i) const {
  if (step(i).kind != Kind::load) return step(i).level == Level::row;
  const Along along = inputs_[step(i).slot].along;
  return along == Along::row || along == Along::position;
}

std::string RowWriter::name(int i) const {
  return varies(i) ? message("v", i) : message("known->v", i, ".at[c]");
}

std::vector<int> RowWriter::stores_at(Level level) const {
  std::vector<int> stores;
  for (int i = 0; i < std::ssize(program_.stores); ++i) {
    if (program_.stores[i].level == level) stores.push_back(i);
  }
  return stores;
}

std::string RowWriter::input_declaration(int slot) const {
  return message(inputs_[slot].has_columns ? "Pack_" : "", type_name(program_.inputs[slot]), " in",
                 slot);
}

// An input's pack, or its one element that applies to every column.
std::string RowWriter::load(int slot) const {
  constexpr std::array kRows = {"0", "segment", "position", "index"};
  constexpr std::array kPlaces = {"pack", "segment * packs + pack", "position * packs + pack",
                                  "place"};
  const auto along = static_cast<int>(inputs_[slot].along);
  if (const auto heads = inputs_[slot].heads; heads > 1) {
    return message("operands->in", slot, "[index * ", heads, " + (u32)pack * ", heads,
                   " / (u32)packs]");
  }
  if (!inputs_[slot].has_columns) return message("operands->in", slot, "[", kRows[along], "]");
  return message("((GLOBAL const ", pack_of(program_.inputs[slot]), "*)operands->in", slot, ")[",
                 kPlaces[along], "]");
}

// Statements that load an input's pack through its ids.
std::string RowWriter::gather(int slot) const {
  const bool by_row = inputs_[slot].along == Along::row;
  return message("  const i64 id", slot, " = operands->ids", slot, by_row ? "[index]" : "[segment]",
                 ";\n  EACH_COLUMN row->in", slot, ".at[c] = 0;\n  if (id", slot, " >= 0) row->in",
                 slot, " = ((GLOBAL const ", pack_of(program_.inputs[slot]), "*)operands->in", slot,
                 ")[(id", slot, by_row ? "" : " * length + position", ") * packs + pack];\n");
}

std::string RowWriter::assign(int i) const {
  std::string loaded;
  if (step(i).kind == Kind::load) {
    const int slot = step(i).slot;
    loaded = message(varies(i) ? "row->in" : "in", slot, inputs_[slot].has_columns ? ".at[c]" : "");
  }
  const Namer namer = [this](int instruction) { return name(instruction); };
  const std::string type = varies(i) ? message("const ", type_name(step(i).type), " ") : "";
  return message("    ", type, name(i), " = ", expression(program_, i, namer, loaded), ";\n");
}

std::string RowWriter::assign_rows(const std::set<int>& instructions) const {
  std::string steps;
  for (const int i : instructions) steps += varies(i) ? assign(i) : "";
  return steps;
}

std::string RowWriter::assign_results() const {
  std::string steps;
  for (const int i : stores_at(Level::row)) {
    steps += message("    results->out", i, ".at[c] = ", stored_value(i), ";\n");
  }
  return steps;
}

std::string RowWriter::stored_value(int store) const {
  return to_storage(program_.stores[store].storage, name(program_.stores[store].value));
}

std::string RowWriter::write_pack(int store, const std::string& pack) const {
  return message("  ((GLOBAL ", pack_of(program_.stores[store].storage), "*)operands->out", store,
                 ")[place] = ", pack, ";\n");
}

std::string RowWriter::begin_segment() const {
  std::string loads;
  std::set<int> early(program_.uniform.begin(), program_.uniform.end());
  early.insert(program_.before.begin(), program_.before.end());
  for (const int i : known_loads_) {
    loads += message("  const ", input_declaration(step(i).slot), " = ", load(step(i).slot), ";\n");
    early.insert(i);
  }
  std::string steps;
  for (const int i : early) steps += assign(i);
  return function(
      "void begin_segment(const Operands* operands, i64 packs, i64 pack, i64 segment, "
      "i64 length, Known* known)",
      loads + each_column(steps));
}

std::string RowWriter::load_row() const {
  std::string body;
  for (const int i : row_loads_) {
    const int slot = step(i).slot;
    body += inputs_[slot].is_gathered() ? gather(slot)
                                        : message("  row->in", slot, " = ", load(slot), ";\n");
  }
  return function(
      "void load_row(const Operands* operands, i64 packs, i64 pack, i64 segment, i64 length, "
      "i64 index, i64 position, i64 place, Row* row)",
      body);
}

std::string RowWriter::store_row() const {
  std::string body;
  for (const int i : stores_at(Level::row)) body += write_pack(i, message("results->out", i));
  return function("void store_row(const Operands* operands, i64 place, const Results* results)",
                  body);
}

std::string RowWriter::store_segment() const {
  std::string body;
  for (const int i : stores_at(Level::segment)) {
    const std::string pack = message("out", i);
    body += message("  ", pack_of(program_.stores[i].storage), " ", pack, ";\n  EACH_COLUMN ", pack,
                    ".at[c] = ", stored_value(i), ";\n", write_pack(i, pack));
  }
  return function("void store_segment(const Operands* operands, i64 place, const Known* known)",
                  body);
}

}  // namespace serrate::detail::gpu
