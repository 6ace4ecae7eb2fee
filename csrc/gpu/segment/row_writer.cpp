#include "gpu/segment/row_writer.hpp"

#include <algorithm>
#include <array>

#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/kernel_text.hpp"
#include "gpu/segment/register_budget.hpp"

namespace serrate::detail::gpu {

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

RowWriter::RowWriter(const Program& program, std::span<const SegmentOperand> inputs, int columns)
    : program_(program), inputs_(inputs), columns_(columns) {
  for (int i = 0; i < std::ssize(program.instructions); ++i) {
    if (step(i).kind == Kind::load) (varies(i) ? row_loads_ : known_loads_).push_back(i);
  }
}

std::string RowWriter::preamble(Geometry geometry, const Target& target) const {
  return message(declarations(program_, geometry.columns, target, inputs_),
                 constants(geometry, target), structures(), begin_segment(), load_row(),
                 store_row(), store_segment(), kSegmentArgumentsText, kTasksText, kBatchText,
                 "#line 1 \"program\"\n");
}

std::string RowWriter::constants(Geometry geometry, const Target& target) const {
  constexpr int kRegisters = 65536;  // In a multiprocessor.
  const RegisterBudget budget(program_, inputs_, geometry, target);
  const std::string kernel =
      budget.registers > 0
          ? message("RESIDENT_KERNEL(", kRegisters / budget.registers / geometry.threads, ")")
          : "KERNEL";
  return message("#define PASS_KERNEL ", kernel, "\n", define("LANES", geometry.lanes),
                 define("ONE_PACK", geometry.one_pack ? 1 : 0), define("DEPTH", geometry.depth),
                 define("ACCUMULATORS", geometry.accumulators), define("UNROLL", budget.rows),
                 define("TILE_ROWS", budget.tile_rows),
                 "enum { TILE_UNROLL = ", std::min(budget.rows, 4),
                 ", MERGE_UNROLL = ", std::min(target.unroll, 4), " };\n",
                 define("PASSES", std::ssize(program_.passes)),
                 define("REDUCING_PASSES", reducing_passes(program_)),
                 define("STORES_ROWS", stores_at(Level::row).empty() ? 0 : 1));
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
  const char* pairs =
      columns_ > 1 ? "typedef struct ALIGNED(2 * COLUMNS) { u32 at[COLUMNS / 2]; } Pairs;\n" : "";
  return pairs + structure("Known", known) + structure("Row", row) + structure("Results", results);
}

bool RowWriter::varies(int i) const {
  if (step(i).kind != Kind::load) return step(i).level == Level::row;
  return inputs_[step(i).slot].changes_by_row();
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

// Whether a Row holds an input's 16-bit elements as whole words. As halves of registers, each would
// cost an instruction after every load that may be skipped.
bool RowWriter::is_paired(int slot) const {
  return size_of(program_.inputs[slot]) == 2 && columns_ > 1 && inputs_[slot].is_plain_rows() &&
         !inputs_[slot].strides;
}

std::string RowWriter::input_declaration(int slot) const {
  if (is_paired(slot)) return message("Pairs in", slot);
  return message(inputs_[slot].has_columns ? "Pack_" : "", type_name(program_.inputs[slot]), " in",
                 slot);
}

// An input's pack, or its one element that applies to every column.
std::string RowWriter::load(int slot) const {
  constexpr std::array kRows = {"0", "segment", "position", "index"};
  constexpr std::array kOffsets = {"pack", "segment * packs + pack", "position * packs + pack",
                                   "offset"};
  const auto along = static_cast<int>(inputs_[slot].along);
  if (const auto heads = inputs_[slot].heads; heads > 1) {
    return message("operands->in", slot, "[index * ", heads, " + (u32)pack * ", heads,
                   " / (u32)packs]");
  }
  if (!inputs_[slot].has_columns) return message("operands->in", slot, "[", kRows[along], "]");
  const std::string pack = is_paired(slot) ? "Pairs" : pack_of(program_.inputs[slot]);
  return message("((GLOBAL const ", pack, "*)operands->in", slot, ")[", kOffsets[along], "]");
}

// Statements that load an input's member of a Row.
std::string RowWriter::fill_row(int slot) const {
  if (inputs_[slot].is_gathered()) return gather(slot);
  if (!inputs_[slot].strides) return message("  row->in", slot, " = ", load(slot), ";\n");
  return message("  EACH_COLUMN row->in", slot, ".at[c] = operands->in", slot,
                 "[index * operands->row_stride", slot,
                 " + (pack * COLUMNS + c) * operands->column_stride", slot, "];\n");
}

// The `where` that is the only reader of a value, and takes it when its condition holds; or -1.
int RowWriter::selector_of(int value) const {
  int readers = static_cast<int>(std::ranges::count(program_.stores, value, &Store::value));
  int selector = -1;
  for (int i = value + 1; i < std::ssize(program_.instructions); ++i) {
    readers += static_cast<int>(std::ranges::count(step(i).args, value));
    if (step(i).kind == Kind::apply && step(i).op == Op::where && step(i).args[1] == value) {
      selector = i;
    }
  }
  return readers == 1 ? selector : -1;
}

// Collects the row-level steps that give a value. False if they need more than the row's position
// and what is known before the first pass.
bool RowWriter::follows_from_position(int value, std::set<int>& steps) const {
  const Kind kind = step(value).kind;
  if (kind == Kind::reduce) return false;
  if (varies(value) && kind != Kind::position && kind != Kind::apply && kind != Kind::cast) {
    return false;
  }
  return !steps.insert(value).second || std::ranges::all_of(step(value).args, [&](int argument) {
    return argument < 0 || follows_from_position(argument, steps);
  });
}

// Skips the statements that load a pack if `where` will discard all of it, as in triu.
std::string RowWriter::if_selected(int load, const std::string& statements) const {
  const int slot = step(load).slot;
  const int selector = selector_of(load);
  if (selector < 0 || !inputs_[slot].has_columns) return statements;
  const int condition = step(selector).args[0];
  std::set<int> steps;
  if (!follows_from_position(condition, steps)) return statements;
  return message(
      "  bool selected", slot, " = !known;\n  if (known)",
      each_column(message(assign_rows(steps), "    row->in", slot,
                          is_paired(slot) ? ".at[c / 2]" : ".at[c]", " = 0;\n    selected", slot,
                          " |= ", name(condition), " != 0;\n")),
      "  if (selected", slot, ") {\n", statements, "  }\n");
}

// Statements that load an input's pack through its ids.
std::string RowWriter::gather(int slot) const {
  const bool by_row = inputs_[slot].along == Along::row;
  const std::string start =
      message("  const i64 id", slot, " = operands->ids", slot, by_row ? "[index]" : "[segment]",
              ";\n  EACH_COLUMN row->in", slot,
              ".at[c] = ", missing_element(program_.inputs[slot], message("id", slot)),
              ";\n  if (id", slot, " >= 0) ");
  if (inputs_[slot].strides) {
    return message(start, "{\n    EACH_COLUMN row->in", slot, ".at[c] = operands->in", slot, "[id",
                   slot, " * operands->row_stride", slot, " + (",
                   by_row ? "pack" : "(position * packs + pack)",
                   " * COLUMNS + c) * operands->column_stride", slot, "];\n  }\n");
  }
  return message(start, "row->in", slot, " = ((GLOBAL const ", pack_of(program_.inputs[slot]),
                 "*)operands->in", slot, ")[(id", slot, by_row ? "" : " * length + position",
                 ") * packs + pack];\n");
}

std::string RowWriter::assign(int i) const {
  std::string loaded;
  if (step(i).kind == Kind::load) {
    const int slot = step(i).slot;
    loaded = message(varies(i) ? "row->in" : "in", slot, inputs_[slot].has_columns ? ".at[c]" : "");
    if (is_paired(slot)) {
      loaded =
          message("(", type_name(step(i).storage), ")(row->in", slot, ".at[c / 2] >> c % 2 * 16)");
    }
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
                 ")[offset] = ", pack, ";\n");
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
    body += if_selected(i, fill_row(step(i).slot));
  }
  return function(
      "void load_row(const Operands* operands, const Known* known, i64 packs, i64 pack, "
      "i64 segment, i64 length, i64 index, i64 position, i64 offset, Row* row)",
      body);
}

std::string RowWriter::store_row() const {
  std::string body;
  for (const int i : stores_at(Level::row)) body += write_pack(i, message("results->out", i));
  return function("void store_row(const Operands* operands, i64 offset, const Results* results)",
                  body);
}

std::string RowWriter::store_segment() const {
  std::string body;
  for (const int i : stores_at(Level::segment)) {
    const std::string pack = message("out", i);
    body += message("  ", pack_of(program_.stores[i].storage), " ", pack, ";\n  EACH_COLUMN ", pack,
                    ".at[c] = ", stored_value(i), ";\n", write_pack(i, pack));
  }
  return function("void store_segment(const Operands* operands, i64 offset, const Known* known)",
                  body);
}

}  // namespace serrate::detail::gpu
