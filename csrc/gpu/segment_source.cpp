// Writes a Program as the straight-line functions that the segment skeletons call.
//
// They pass four structs around, each of which covers one pack of columns:
//   Known    the values that do not change along a segment
//   Row      the inputs that do, as they are stored
//   Totals   the reductions so far
//   Results  what a row stores
// Every row-level store is put off until the last pass, so that the skeletons have one place where
// rows are written. A `place` counts packs from the start of a matrix that has `packs` in a row.
#include <algorithm>
#include <array>
#include <set>

#include "core/message.hpp"
#include "gpu/emitter.hpp"
#include "gpu/kernel_text.hpp"
#include "gpu/source.hpp"

namespace serrate::detail::gpu {
namespace {

constexpr int kHeldBytes = 96;     // Of the rows that a thread keeps in registers.
constexpr int kHeldElements = 32;  // Of each of its inputs.
constexpr int kMaxUnrolled = 600;  // Row-level steps in a sweep, which bounds the time to compile.
constexpr int kMaxTileRows = 384;  // Nearly always holds 32 segments with a mean length of 8.
constexpr int kTileBytes = 4608;   // For each warp.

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

// An upper bound on the size of a struct of packs of these dtypes.
int struct_bytes(const std::vector<DType>& members, int columns) {
  int widest = 1;
  for (const DType member : members) widest = std::max(widest, size_of(member));
  return widest * columns * std::max(1, static_cast<int>(members.size()));
}

class SegmentWriter {
 public:
  SegmentWriter(const Program& program, std::span<const SegmentOperand> inputs)
      : program_(program), inputs_(inputs) {
    for (int i = 0; i < std::ssize(program.instructions); ++i) {
      if (step(i).kind == Kind::reduce) reductions_.push_back(i);
      if (step(i).kind == Kind::load) (varies(i) ? row_loads_ : known_loads_).push_back(i);
    }
  }

  std::string constants(Geometry geometry, const Target& target) const {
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
    const int tile_rows =
        std::min(kMaxTileRows, kTileBytes / cell_bytes / target.warp * target.warp);
    return message(define("LANES", geometry.lanes), define("ONE_PACK", geometry.one_pack ? 1 : 0),
                   define("DEPTH", geometry.depth), define("STRANDS", geometry.strands),
                   define("UNROLL", unroll), define("TILE_ROWS", tiled ? tile_rows : 0),
                   "enum { TILE_UNROLL = ", std::min(unroll, 4),
                   ", MERGE_UNROLL = ", std::min(target.unroll, 4), " };\n",
                   define("PASSES", std::ssize(program_.passes)),
                   define("REDUCING_PASSES", reducing_passes(program_)),
                   define("STORES_ROWS", stored.empty() ? 0 : 1));
  }

  std::string structures() const {
    std::string known;
    std::string row;
    std::string totals;
    std::string results;
    for (int i = 0; i < std::ssize(program_.instructions); ++i) {
      if (!varies(i)) known += message("  ", pack_of(step(i).type), " v", i, ";\n");
    }
    for (const int i : row_loads_) row += message("  ", input_declaration(step(i).slot), ";\n");
    for (const int i : reductions_) totals += message("  ", pack_of(step(i).type), " v", i, ";\n");
    for (const int i : stores_at(Level::row)) {
      results += message("  ", pack_of(program_.stores[i].storage), " out", i, ";\n");
    }
    return structure("Known", known) + structure("Row", row) + structure("Totals", totals) +
           structure("Results", results);
  }

  std::string functions(const Target& target) const {
    return begin_segment() + load_row() + empty_totals() + step_row() + combines(target) +
           end_pass() + store_row() + store_segment();
  }

 private:
  const Instruction& step(int i) const { return program_.instructions[i]; }

  // Whether a value is computed for each row, rather than kept in Known.
  bool varies(int i) const {
    if (step(i).kind != Kind::load) return step(i).level == Level::row;
    const Along along = inputs_[step(i).slot].along;
    return along == Along::row || along == Along::position;
  }

  std::string name(int i) const {
    return varies(i) ? message("v", i) : message("known->v", i, ".at[c]");
  }

  static std::string total(int i) { return message("totals->v", i, ".at[c]"); }

  std::vector<int> stores_at(Level level) const {
    std::vector<int> stores;
    for (int i = 0; i < std::ssize(program_.stores); ++i) {
      if (program_.stores[i].level == level) stores.push_back(i);
    }
    return stores;
  }

  std::string input_declaration(int slot) const {
    return message(inputs_[slot].has_columns ? "Pack_" : "", type_name(program_.inputs[slot]),
                   " in", slot);
  }

  // An input's pack, or its one element that applies to every column.
  std::string load(int slot) const {
    constexpr std::array kRows = {"0", "segment", "position", "index"};
    constexpr std::array kPlaces = {"pack", "segment * packs + pack", "position * packs + pack",
                                    "place"};
    const auto along = static_cast<int>(inputs_[slot].along);
    if (!inputs_[slot].has_columns) return message("operands->in", slot, "[", kRows[along], "]");
    return message("((GLOBAL const ", pack_of(program_.inputs[slot]), "*)operands->in", slot, ")[",
                   kPlaces[along], "]");
  }

  std::string assign(int i) const {
    std::string loaded;
    if (step(i).kind == Kind::load) {
      const int slot = step(i).slot;
      loaded =
          message(varies(i) ? "row->in" : "in", slot, inputs_[slot].has_columns ? ".at[c]" : "");
    }
    const Namer namer = [this](int instruction) { return name(instruction); };
    const std::string type = varies(i) ? message("const ", type_name(step(i).type), " ") : "";
    return message("    ", type, name(i), " = ", expression(program_, i, namer, loaded), ";\n");
  }

  std::string accumulate(int reduction, const std::string& value) const {
    return message("    ", total(reduction), " = ",
                   function_name(step(reduction).op, step(reduction).type), "(", total(reduction),
                   ", ", value, ");\n");
  }

  std::string stored_value(int store) const {
    return to_storage(program_.stores[store].storage, name(program_.stores[store].value));
  }

  std::string write_pack(int store, const std::string& pack) const {
    return message("  ((GLOBAL ", pack_of(program_.stores[store].storage), "*)operands->out", store,
                   ")[place] = ", pack, ";\n");
  }

  // `body(pass)` for each column, in the pass that the variable `pass` names.
  template <class Body>
  std::string by_pass(Body body) const {
    std::string text;
    for (std::size_t i = 0; i < program_.passes.size(); ++i) {
      text += message("  if (pass == ", i, ") {\n", each_column(body(program_.passes[i])), "  }\n");
    }
    return text;
  }

  std::string begin_segment() const {
    std::string loads;
    std::set<int> early(program_.uniform.begin(), program_.uniform.end());
    early.insert(program_.before.begin(), program_.before.end());
    for (const int i : known_loads_) {
      loads +=
          message("  const ", input_declaration(step(i).slot), " = ", load(step(i).slot), ";\n");
      early.insert(i);
    }
    std::string steps;
    for (const int i : early) steps += assign(i);
    return function(
        "void begin_segment(const Operands* operands, i64 packs, i64 pack, i64 segment, "
        "i64 length, Known* known)",
        loads + each_column(steps));
  }

  std::string load_row() const {
    std::string body;
    for (const int i : row_loads_) {
      body += message("  row->in", step(i).slot, " = ", load(step(i).slot), ";\n");
    }
    return function(
        "void load_row(const Operands* operands, i64 packs, i64 pack, i64 index, i64 position, "
        "i64 place, Row* row)",
        body);
  }

  std::string empty_totals() const {
    std::string steps;
    for (const int i : reductions_) {
      steps += message("    totals.v", i, ".at[c] = ", identity(step(i)), ";\n");
    }
    return function("Totals empty_totals(void)",
                    message("  Totals totals;\n", each_column(steps), "  return totals;\n"));
  }

  std::string step_row() const {
    const auto body = [this](const Pass& pass) {
      const bool last = &pass == &program_.passes.back();
      std::set<int> needed(pass.rows.begin(), pass.rows.end());
      for (const Pass& other : program_.passes) {
        if (last && !other.stores.empty()) needed.insert(other.rows.begin(), other.rows.end());
      }
      std::string steps;
      for (const int i : needed) steps += varies(i) ? assign(i) : "";
      for (const int i : pass.reductions) steps += accumulate(i, name(step(i).args[0]));
      for (const int i : last ? stores_at(Level::row) : std::vector<int>()) {
        steps += message("    results->out", i, ".at[c] = ", stored_value(i), ";\n");
      }
      return steps;
    };
    return function(
        "void step_row(int pass, const Known* known, const Row* row, i64 position, Totals* totals, "
        "Results* results)",
        by_pass(body));
  }

  std::string combines(const Target& target) const {
    const auto with = [this](auto other) {
      return by_pass([&](const Pass& pass) {
        std::string steps;
        for (const int i : pass.reductions) steps += accumulate(i, other(i));
        return steps;
      });
    };
    const auto shuffled = [this](int i) {
      return message("warp_shuffle_xor(", type_name(step(i).type), ", ", total(i), ", distance)");
    };
    std::string text = function("void combine(int pass, Totals* totals, Totals other)",
                                with([](int i) { return message("other.v", i, ".at[c]"); }));
    if (!target.has_warps()) return text;
    return text + function("void combine_across_warp(int pass, Totals* totals, int distance)",
                           with(shuffled));
  }

  std::string end_pass() const {
    const auto body = [this](const Pass& pass) {
      std::string steps;
      for (const int i : pass.reductions) {
        steps += message("    ", name(i), " = totals.v", i, ".at[c];\n");
      }
      for (const int i : pass.after) steps += assign(i);
      return steps;
    };
    return function("void end_pass(int pass, Totals totals, Known* known)", by_pass(body));
  }

  std::string store_row() const {
    std::string body;
    for (const int i : stores_at(Level::row)) body += write_pack(i, message("results->out", i));
    return function("void store_row(const Operands* operands, i64 place, const Results* results)",
                    body);
  }

  std::string store_segment() const {
    std::string body;
    for (const int i : stores_at(Level::segment)) {
      const std::string pack = message("out", i);
      body += message("  ", pack_of(program_.stores[i].storage), " ", pack, ";\n  EACH_COLUMN ",
                      pack, ".at[c] = ", stored_value(i), ";\n", write_pack(i, pack));
    }
    return function("void store_segment(const Operands* operands, i64 place, const Known* known)",
                    body);
  }

  const Program& program_;
  std::span<const SegmentOperand> inputs_;
  std::vector<int> reductions_;
  std::vector<int> row_loads_;
  std::vector<int> known_loads_;
};

}  // namespace

int reducing_passes(const Program& program) {
  const auto reduces = [](const Pass& pass) { return !pass.reductions.empty(); };
  return static_cast<int>(std::ranges::count_if(program.passes, reduces));
}

Source segment_source(const Program& program, std::span<const SegmentOperand> inputs,
                      Geometry geometry, const Target& target) {
  const SegmentWriter writer(program, inputs);
  geometry = geometry.fitted(program, target);
  Target fitted = target;
  fitted.threads = geometry.threads;
  return {message(declarations(program, geometry.columns, fitted),
                  writer.constants(geometry, fitted), writer.structures(), writer.functions(fitted),
                  kTeamsText, kWholeSegmentsText, kLongSegmentsText),
          {"whole_segments", "sweep_chunks", "merge_chunks"},
          fitted};
}

}  // namespace serrate::detail::gpu
