// The elementwise ops, as an enum and as a list of their properties. Both are generated from
// serrate/elementwise.def and private_ops.def.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace serrate::detail {

// In the order of the two .def files.
enum class Op : std::uint8_t {
#define SERRATE_OP(name, ...) name,
#include "serrate/elementwise.def"
#define SERRATE_OP(name, ...) name,
#include "program/private_ops.def"
};

// Which dtypes an op takes, and which it gives. Operands are first promoted to one dtype.
enum class Rule : std::uint8_t {
  any,         // Any dtype; the result has it too.
  number,      // The same, but not bool.
  integer,     // Integers only.
  bits,        // Integers and bool.
  real,        // Integers and bool become float32.
  rounding,    // Integers and bool pass through unchanged.
  comparison,  // Any dtype; the result is bool.
  predicate,   // As `real`, but the result is bool.
  logic,       // Operands become bool.
  selection,   // A bool, then two operands of any dtype.
};

struct OpInfo {
  std::string_view name;
  int arity;
  Rule rule;
  std::string_view float_expression;
  std::string_view integer_expression;
  std::string_view doc;
};

#define SERRATE_INFO(name, arity, rule, floats, integers, doc) \
  OpInfo{#name, arity, Rule::rule, floats, integers, doc},
inline constexpr std::array kOps = {
#define SERRATE_OP SERRATE_INFO
#include "serrate/elementwise.def"
#define SERRATE_OP SERRATE_INFO
#include "program/private_ops.def"
};
#undef SERRATE_INFO

constexpr const OpInfo& info(Op op) { return kOps[static_cast<int>(op)]; }

constexpr bool is_public(Op op) { return !info(op).doc.empty(); }

constexpr bool gives_bool(Rule rule) {
  return rule == Rule::comparison || rule == Rule::predicate || rule == Rule::logic;
}

}  // namespace serrate::detail
