// Writes what kernels/dense_segments.h needs besides the functions on single rows: two structs,
// with a strip of each input that changes by row and of each row-level output, and their moves.
#include <algorithm>

#include "core/message.hpp"
#include "gpu/codegen/emitter.hpp"
#include "gpu/segment/row_writer.hpp"

namespace serrate::detail::gpu {
namespace {

// One operand's strip. Narrow elements are kept together in words, which saves registers.
class StripMember {
 public:
  StripMember(std::string name, DType dtype, int rows)
      : name_(std::move(name)),
        element_(type_name(dtype)),
        bits_(8 * size_of(dtype)),
        bytes_(size_of(dtype) * rows),
        per_word_(bytes_ >= 4 ? std::max(32 / bits_, 1) : 1),
        words_(rows / per_word_) {}

  std::string type() const { return "Strip_" + name_; }
  std::string definition() const {
    return message("typedef struct ALIGNED(", bytes_, ") { ", per_word_ > 1 ? "u32" : element_,
                   " at[", words_, "]; } ", type(), ";\n");
  }
  std::string declaration() const { return message("  ", type(), " ", name_, ";\n"); }
  std::string in_memory(const char* qualifier, const std::string& offset) const {
    return message("*(GLOBAL ", qualifier, type(), "*)(operands->", name_, " + ", offset, ")");
  }

  // These are for the row `j` of the struct `strip`.
  std::string fill(const std::string& element) const {
    return message("  UNROLLED for (int j = 0; j < STRIP_ROWS; ++j) {\n  ", set(element), "  }\n");
  }
  std::string get() const {
    return per_word_ > 1 ? message("(", element_, ")(", word(), " >> ", shift(), ")") : word();
  }
  // Rows must be set in order.
  std::string set(const std::string& element) const {
    if (per_word_ == 1) return message("  ", word(), " = ", element, ";\n");
    return message("  ", word(), " = (j % ", per_word_, " ? ", word(), " : 0) | (u32)(u", bits_,
                   ")", element, " << ", shift(), ";\n");
  }

 private:
  std::string word() const { return message("strip->", name_, ".at[j / ", per_word_, "]"); }
  std::string shift() const { return message("j % ", per_word_, " * ", bits_); }

  std::string name_;
  std::string_view element_;
  int bits_;
  int bytes_;
  int per_word_;
  int words_;
};

// The first pass that reads a load. The last pass computes the stores of all.
int first_pass(const Program& program, int load) {
  const auto reads = [&](const Pass& pass) { return std::ranges::count(pass.rows, load) > 0; };
  return static_cast<int>(std::ranges::find_if(program.passes, reads) - program.passes.begin());
}

std::string input_functions(const Program& program, std::span<const SegmentOperand> inputs,
                            int rows) {
  std::string types;
  std::string members;
  std::string loads;
  std::string picks;
  for (int i = 0; i < std::ssize(program.instructions); ++i) {
    const Instruction& load = program.instructions[i];
    if (load.kind != Kind::load || !inputs[load.slot].changes_by_row()) continue;
    const SegmentOperand& input = inputs[load.slot];
    const std::string name = message("in", load.slot);
    const StripMember member(name, load.storage, rows);
    types += member.definition();
    members += member.declaration();
    picks +=
        message("  row->", name, input.has_columns ? ".at[0]" : "", " = ", member.get(), ";\n");

    const auto read = [&](const char* condition, const char* offset) {
      return message("  if (", condition, ") strip->", name, " = ",
                     member.in_memory("const ", offset), ";\n");
    };
    // What all segments share comes from cache, so it takes no registers until it is needed.
    const bool is_shared = input.along == Along::position && !input.is_gathered();
    loads += message("  if (pass == ", is_shared ? first_pass(program, i) : 0, ") {\n");
    if (input.is_gathered()) {
      loads += message("  const i64 id = operands->ids", load.slot, "[segment];\n",
                       member.fill(missing_element(load.storage, "id")),
                       read("inside && id >= 0", "id * length + position"));
    } else {
      loads +=
          member.fill("0") + read("inside", is_shared ? "position" : "segment * length + position");
    }
    loads += "  }\n";
  }
  return types + structure("Strip", members) +
         function(
             "void load_strip(int pass, const Operands* operands, i64 segment, i64 length, "
             "i64 position, bool inside, Strip* strip)",
             loads) +
         function("void pick_row(const Strip* strip, int j, Row* row)", picks);
}

std::string output_functions(const Program& program, int rows) {
  std::string types;
  std::string members;
  std::string puts;
  std::string stores;
  for (int i = 0; i < std::ssize(program.stores); ++i) {
    if (program.stores[i].level != Level::row) continue;
    const std::string name = message("out", i);
    const StripMember member(name, program.stores[i].storage, rows);
    types += member.definition();
    members += member.declaration();
    puts += member.set(message("results->", name, ".at[0]"));
    stores += message("  ", member.in_memory("", "offset"), " = strip->", name, ";\n");
  }
  return types + structure("ResultStrip", members) +
         function("void put_results(const Results* results, int j, ResultStrip* strip)", puts) +
         function(
             "void store_strip(const Operands* operands, i64 offset, const ResultStrip* strip)",
             stores);
}

}  // namespace

std::string strip_functions(const Program& program, std::span<const SegmentOperand> inputs,
                            Strips strips) {
  return message(define("STRIP_ROWS", strips.rows), define("STRIPS", strips.count),
                 define("STRIPS_ALWAYS", strips.always), define("CHUNKS", strips.chunks),
                 input_functions(program, inputs, strips.rows),
                 output_functions(program, strips.rows));
}

}  // namespace serrate::detail::gpu
