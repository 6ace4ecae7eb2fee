// The reducers: every way in which a Program can combine the rows of a segment into one value.
//
// A reducer is a state, the identity that it starts from, a step that takes in one row, a merge of
// two states, and a finish that gives the result. The graph, the fuser, the CPU's planner and the
// GPU's source writer know only this table.
//
// A fold is the simple case. Its state is one accumulator, and one elementwise op is both its step
// and its merge, so its row here is all that either engine needs. A stateful reducer has a second
// accumulator. Its row holds the GPU's code, and the CPU has StatefulKernels for it in
// cpu/kernels/.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "program/op.hpp"
#include "serrate/dtype.hpp"

namespace serrate::detail {

// In the order of kReducers.
enum class Reducer : std::uint8_t { sum, prod, integer_prod, max, min, argmax, argmin };

// For floats, the lowest and highest values are the infinities.
enum class Identity : std::uint8_t { zero, one, minus_one, lowest, highest };

// One number of a reducer's state, kept for each column.
struct Accumulator {
  Identity identity = Identity::zero;
  bool is_int64 = false;  // Otherwise it has the type of the rows.

  constexpr DType type(DType rows) const { return is_int64 ? DType::int64 : rows; }
};

struct ReducerInfo {
  Reducer id;
  std::string_view name;  // As a plan prints it.
  Accumulator acc;        // Has the result's type, and its identity is an empty segment's result.

  // For a fold: an associative and commutative op.
  std::optional<Op> fold = {};
  bool integers_only = false;

  // For a stateful reducer: the second accumulator, and GPU code in which $acc and $aux are the
  // state and $T is the rows' type.
  std::optional<Accumulator> aux = {};
  std::string_view step = {};        // Statements that take in the row `x`, found at `position`.
  std::string_view merge = {};       // Statements that take in `other_acc` and `other_aux`.
  std::string_view finish = "$acc";  // An expression.

  constexpr int accumulators() const { return aux ? 2 : 1; }
};

// max, min, argmax and argmin treat NaN as the extreme.
inline constexpr std::array kReducers = {
    ReducerInfo{.id = Reducer::sum, .name = "sum", .acc = {Identity::zero}, .fold = Op::add},

    // A mantissa and an exponent, so that a partial product cannot overflow if the whole does not.
    ReducerInfo{.id = Reducer::prod,
                .name = "prod",
                .acc = {Identity::one},
                .aux = Accumulator{.identity = Identity::zero, .is_int64 = true},
                .step = "multiply_apart_$T(&$acc, &$aux, x, 0);",
                .merge = "multiply_apart_$T(&$acc, &$aux, other_acc, other_aux);",
                .finish = "ldexp($acc, (int)larger(smaller($aux, 4096), -4096))"},

    // What ProgramBuilder makes of `prod` on integers, which wrap.
    ReducerInfo{.id = Reducer::integer_prod,
                .name = "prod",
                .acc = {Identity::one},
                .fold = Op::multiply,
                .integers_only = true},

    ReducerInfo{.id = Reducer::max, .name = "max", .acc = {Identity::lowest}, .fold = Op::maximum},
    ReducerInfo{.id = Reducer::min, .name = "min", .acc = {Identity::highest}, .fold = Op::minimum},

    // The position of the first extreme, and its value. In a tie the smaller position wins, and as
    // an unsigned number the -1 of an empty state is the largest.
    ReducerInfo{.id = Reducer::argmax,
                .name = "argmax",
                .acc = {.identity = Identity::minus_one, .is_int64 = true},
                .aux = Accumulator{Identity::lowest},
                .step = "const bool wins = (!(x <= $aux) && $aux == $aux) || $acc < 0;\n"
                        "$aux = wins ? x : $aux;\n"
                        "$acc = wins ? position : $acc;",
                .merge = "const bool wins = (!(other_aux <= $aux) && $aux == $aux) ||\n"
                         "    (!(!($aux <= other_aux) && other_aux == other_aux) &&\n"
                         "     (u64)other_acc < (u64)$acc);\n"
                         "$aux = wins ? other_aux : $aux;\n"
                         "$acc = wins ? other_acc : $acc;"},
    ReducerInfo{.id = Reducer::argmin,
                .name = "argmin",
                .acc = {.identity = Identity::minus_one, .is_int64 = true},
                .aux = Accumulator{Identity::highest},
                .step = "const bool wins = (!(x >= $aux) && $aux == $aux) || $acc < 0;\n"
                        "$aux = wins ? x : $aux;\n"
                        "$acc = wins ? position : $acc;",
                .merge = "const bool wins = (!(other_aux >= $aux) && $aux == $aux) ||\n"
                         "    (!(!($aux >= other_aux) && other_aux == other_aux) &&\n"
                         "     (u64)other_acc < (u64)$acc);\n"
                         "$aux = wins ? other_aux : $aux;\n"
                         "$acc = wins ? other_acc : $acc;"},
};

constexpr const ReducerInfo& info(Reducer reducer) { return kReducers[static_cast<int>(reducer)]; }

static_assert(
    [] {
      for (const ReducerInfo& row : kReducers) {
        if (&info(row.id) != &row || row.fold.has_value() == row.aux.has_value()) return false;
      }
      return true;
    }(),
    "kReducers must follow the order of Reducer, and each row must have either `fold` or `aux`");

// The identity of an op that some reducer folds with. A scan starts from it too.
constexpr Identity identity_of(Op op) {
  for (const ReducerInfo& row : kReducers) {
    if (row.fold == op) return row.acc.identity;
  }
  return Identity::zero;
}

}  // namespace serrate::detail
