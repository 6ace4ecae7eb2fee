#include "gpu/codegen/emitter.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <utility>

#include "core/message.hpp"
#include "gpu/kernel_text.hpp"
#include "gpu/segment/online_softmax.hpp"
#include "program/fault.hpp"

namespace serrate::detail::gpu {
namespace {

std::string for_type(std::string_view text, DType type) {
  std::string result;
  for (const char letter : text) {
    result += letter == '$' ? type_name(type) : std::string_view(&letter, 1);
  }
  return result;
}

// The type that an op computes on, which a comparison's result and a condition do not have.
DType operand_type(const Program& program, const Instruction& instruction) {
  return program.instructions[instruction.args[instruction.op == Op::where ? 1 : 0]].type;
}

std::string op_function(Op op, DType type) {
  const OpInfo& row = info(op);
  std::string parameters = op == Op::where ? "i32 a" : "T a";
  if (row.arity > 1) parameters += ", T b";
  if (row.arity > 2) parameters += ", T c";
  return message("INLINE ", gives_bool(row.rule) ? "i32 " : "T ", function_name(op, type), "(",
                 parameters, ") { return ", op_expression(op, type), "; }\n");
}

// The helpers of one compute type, and a function for each op that the Program applies to it.
std::string functions_on(const Program& program, DType type) {
  std::set<Op> ops;
  for (const Instruction& instruction : program.instructions) {
    std::optional<Op> op;
    if (instruction.kind == Kind::apply || instruction.kind == Kind::scan) op = instruction.op;
    if (instruction.kind == Kind::reduce) op = info(instruction.reducer).fold;
    if (op && operand_type(program, instruction) == type) ops.insert(*op);
  }
  return op_functions(ops, type,
                      is_float(type) && online_passes(program) != 0 ? kOnlineSoftmaxText : "");
}

std::string operand_declarations(const Program& program, std::span<const SegmentOperand> inputs) {
  std::string members;
  std::string parameters;
  std::string names;
  const auto add = [&](const std::string& member, const std::string& parameter,
                       const std::string& value) {
    const char* comma = names.empty() ? "" : ", ";
    members += message("  ", member, ";\n");
    parameters += message(comma, parameter);
    names += message(comma, value);
  };
  const auto add_buffer = [&](std::string_view type, const std::string& name) {
    add(message("GLOBAL ", type, "* ", name), message("BUFFER(", type, ", ", name, ")"),
        message("START(", type, ", ", name, ")"));
  };
  const auto add_word = [&](const char* type, const std::string& name) {
    add(type + name, type + name, name);
  };
  for (std::size_t i = 0; i < program.inputs.size(); ++i) {
    add_buffer(message("const ", type_name(program.inputs[i])), message("in", i));
  }
  for (std::size_t i = 0; i < program.stores.size(); ++i) {
    add_buffer(type_name(program.stores[i].storage), message("out", i));
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_gathered()) add_buffer("const i64", message("ids", i));
    if (!inputs[i].strides) continue;
    add_word("i64 ", message("row_stride", i));
    add_word("i64 ", message("column_stride", i));
  }
  if (program.checks) add_buffer("Fault", "fault");
  for (std::size_t i = 0; i < program.scalars.size(); ++i) add_word("u64 ", message("scalar", i));
  return message("typedef struct {\n", members, "} Operands;\n#define OPERAND_PARAMETERS ",
                 parameters, "\n#define OPERAND_NAMES ", names, "\n");
}

// `bits` is an unsigned expression that holds a value of `type` in its low bytes.
std::string from_bits(DType type, const std::string& bits) {
  if (!is_float(type)) return message("(", type_name(type), ")", bits);
  return message(type_name(type), "_of_bits((u", 8 * size_of(type), ")", bits, ")");
}

std::string from_storage(DType storage, const std::string& element) {
  if (is_half(storage)) return message("widen_", storage, "(", element, ")");
  return storage == DType::boolean ? message("(i32)(", element, " != 0)") : element;
}

std::string cast(DType from, DType to, const std::string& value) {
  const std::string_view type = type_name(to);
  std::string plain = message("(", type, ")", value);
  if (!is_float(from) || is_float(to)) return plain;
  // C leaves a float outside the integer's range undefined.
  const auto clamp = [&](std::string_view comparison, std::string_view limit) {
    const std::string bound = message(limit, "_", type, "()");
    return message(value, comparison, "(", type_name(from), ")", bound, " ? ", bound, " : ");
  };
  return message(value, " != ", value, " ? 0 : ", clamp(" <= ", "lowest"), clamp(" >= ", "highest"),
                 plain);
}

std::string narrow(DType from, DType storage, const std::string& value) {
  const bool twice = from == DType::float64;
  return from_storage(storage,
                      to_storage(storage, twice ? "round_to_odd_f64(" + value + ")" : value));
}

std::string call(const Program& program, const Instruction& instruction, const Namer& name) {
  std::string text = function_name(instruction.op, operand_type(program, instruction));
  for (int i = 0; i < info(instruction.op).arity; ++i)
    text += (i == 0 ? "(" : ", ") + name(instruction.args[i]);
  return text + ")";
}

}  // namespace

std::string_view type_name(DType dtype) {
  constexpr std::array kNames = {"u8",  "i8",  "i16", "i32", "i64", "u8", "u16",
                                 "u32", "u64", "u16", "u16", "f32", "f64"};
  return kNames[static_cast<int>(dtype)];
}

std::string define(std::string_view name, std::int64_t value) {
  return message("#define ", name, " ", value, "\n");
}

int vector_elements(const Program& program) {
  int widest = 1;
  for (const DType input : program.inputs) widest = std::max(widest, size_of(input));
  for (const Store& store : program.stores) widest = std::max(widest, size_of(store.storage));
  return 16 / widest;
}

std::string common_text(const Target& target) {
  return message(define("HAS_WARPS", target.has_warps() ? 1 : 0), "enum { kWarp = ", target.warp,
                 ", kBlockThreads = ", target.threads, " };\n", kArgumentsText, kCommonText);
}

std::string number_types(DType dtype) {
  return message("typedef ", type_name(dtype), " Stored;\ntypedef ", type_name(compute_type(dtype)),
                 " Number;\n#define widen(x) ", from_storage(dtype, "(x)"), "\n#define narrow(x) ",
                 to_storage(dtype, "(x)"), "\n");
}

std::string op_functions(const std::set<Op>& ops, DType type, std::string_view helpers) {
  std::string text =
      message("#define T ", type_name(type), "\n#define U u", 8 * size_of(type), "\n",
              for_type(is_float(type) ? kFloatMathText : kIntegerMathText, type),
              for_type(helpers, type), "#line 1 \"program\"\n");
  for (const Op op : ops) text += op_function(op, type);
  return text + "#undef T\n#undef U\n";
}

std::string declarations(const Program& program, int columns, const Target& target,
                         std::span<const SegmentOperand> inputs) {
  std::set<DType> computed;
  std::set<std::pair<std::string_view, int>> packed;
  const auto pack = [&packed](DType dtype) { packed.emplace(type_name(dtype), size_of(dtype)); };
  for (const Instruction& instruction : program.instructions) {
    computed.insert(instruction.type);
    pack(instruction.type);
    if (instruction.kind != Kind::reduce) continue;
    if (const auto& aux = info(instruction.reducer).aux)
      pack(aux->type(operand_type(program, instruction)));
  }
  for (const DType input : program.inputs) pack(input);
  for (const Store& store : program.stores) pack(store.storage);

  std::string text = common_text(target) + define("BAD_ID", kBadId);
  if (program.checks) text += kCheckText;
  for (const DType type : computed) text += functions_on(program, type);
  text += define("COLUMNS", columns);
  text += "#define EACH_COLUMN UNROLLED for (int c = 0; c < COLUMNS; ++c)\n";
  for (const auto& [type, size] : packed) {
    text += message("typedef struct ALIGNED(", std::min(16, size * columns), ") { ", type,
                    " at[COLUMNS]; } Pack_", type, ";\n");
  }
  return text + operand_declarations(program, inputs);
}

std::string expression(const Program& program, int index, const Namer& name,
                       const std::string& loaded) {
  const Instruction& instruction = program.instructions[index];
  const int first = instruction.args[0];
  switch (instruction.kind) {
    case Kind::load: return from_storage(instruction.storage, loaded);
    case Kind::scalar:
      return from_bits(instruction.type, message("operands->scalar", instruction.slot));
    case Kind::literal: return from_bits(instruction.type, message(instruction.bits, "UL"));
    case Kind::position: return "position";
    case Kind::length: return "length";
    case Kind::segment: return "segment";
    case Kind::cast: return cast(program.instructions[first].type, instruction.type, name(first));
    case Kind::narrow:
      return narrow(program.instructions[first].type, instruction.storage, name(first));
    case Kind::lookup:
      return from_storage(
          instruction.storage,
          message("(", name(first), " < 0 ? ", missing_element(instruction.storage, name(first)),
                  " : operands->in", instruction.slot, "[", name(first), "])"));
    case Kind::check:
      return message("check_index(operands->fault, ", instruction.bits, ", ",
                     wraps(static_cast<Indexer>(instruction.bits)) ? "true, " : "false, ",
                     name(first), ", ", name(instruction.args[1]), ")");
    default: return call(program, instruction, name);
  }
}

std::string missing_element(DType storage, const std::string& id) {
  const char* nan = is_half(storage) ? "0x7fff" : "f32_of_bits(0x7fffffff)";
  const std::string value =
      is_float(storage) ? message("(", id, " == BAD_ID ? ", nan, " : 0)") : "0";
  return message("(", type_name(storage), ")", value);
}

std::string to_storage(DType storage, const std::string& value) {
  if (is_half(storage)) return message("round_", storage, "(", value, ")");
  return message("(", type_name(storage), ")", value);
}

std::string op_expression(Op op, DType type) {
  return for_type(is_float(type) ? info(op).float_expression : info(op).integer_expression, type);
}

std::string function_name(Op op, DType type) {
  return message("op_", info(op).name, "_", type_name(type));
}

std::string identity(Identity value, DType type) {
  if (value == Identity::zero) return "0";
  if (value == Identity::one) return "1";
  if (value == Identity::minus_one) return "-1";
  const bool lowest = value == Identity::lowest;
  if (is_float(type)) return message(lowest ? "-" : "", "f32_of_bits(0x7f800000)");
  return message(lowest ? "lowest_" : "highest_", type_name(type), "()");
}

}  // namespace serrate::detail::gpu
