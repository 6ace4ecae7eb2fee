// A Program is the straight-line arithmetic that an engine runs in one fused step.
//
// It says nothing of sizes, addresses or the values of scalars: those come with each launch
// (program/engine.hpp). Its domain is segments of rows of columns. A reduction runs along the rows
// of each segment, column by column, and its result can be used again by every row, so a Program
// is a sequence of passes over the rows. Softmax is three:
//
//   pass 0   x = load 0                    m = reduce max x
//   pass 1   e = exp(x - m)                s = reduce sum e        then, per segment, r = 1 / s
//   pass 2   store 0 = e * r
//
// A Program with a scan has no reduction and no other scan, and so one pass.
//
// Values have one of six compute types: float32, float64, int32, uint32, int64 and uint64. Loads
// and stores convert from and to the narrower storage dtypes.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "program/derived.hpp"
#include "program/op.hpp"
#include "program/reducer.hpp"
#include "serrate/dtype.hpp"

namespace serrate::detail {

// Limits that the fuser enforces, so that any engine can run any Program. Operands are the inputs,
// their ids or strides, the outputs and the fault record. A stateful reducer counts as two
// reductions.
inline constexpr int kMaxOperands = 24;
inline constexpr int kMaxScalars = 62;
inline constexpr int kMaxReductions = 8;

constexpr bool is_half(DType dtype) { return is_float(dtype) && size_of(dtype) == 2; }

// The type in which values of a dtype are computed. A bool is an int32 that holds 0 or 1.
constexpr DType compute_type(DType dtype) {
  if (size_of(dtype) >= 4) return dtype;
  return is_float(dtype) ? DType::float32 : DType::int32;
}

enum class Kind : std::uint8_t {
  load,      // inputs[slot], converted from `storage`. Any nonzero byte of a bool loads as 1.
  scalar,    // scalars[slot] of the launch.
  literal,   // `bits`, fixed in the Program.
  position,  // int64: the row's index within its segment.
  length,    // int64: the segment's number of rows.
  segment,   // int64: the segment's index.
  apply,     // `op` of the arguments, which share one type, except for the int32 condition of
             // `where`. Comparisons and predicates give int32 0 or 1. Integers wrap.
  cast,      // The argument as `type`. Integers wrap. A float truncates and saturates to an
             // integer, and NaN gives 0.
  narrow,    // The argument as `storage` would hold it: an int32 wrapped to 8 or 16 bits, or a
             // float32 or float64 rounded once to a half type (the result is then a float32).
  reduce,    // The argument's rows combined by `reducer` (program/reducer.hpp).
  scan,      // The first argument's rows so far, combined by add, multiply or maximum,
             // from the last row if `bits` is 1. With a second argument the op is add, and the
             // result of the row before is first multiplied by that. Integers are 64 bits wide.
  lookup,    // The element of inputs[slot] that the int64 argument numbers, converted as a load
             // is. That is inside the input, or else negative, which gives 0. In floats
             // kBadId gives NaN.
  check,     // int64: an index, counted from 0, given it and a size. One out of range gives kBadId
             // and a fault (program/fault.hpp), for the Indexer `bits`.
};

// How often a value changes. An instruction's level is never below that of its arguments, except
// that a reduction takes an argument of any level, once per row.
enum class Level : std::uint8_t {
  uniform,  // One value for the launch.
  segment,  // One per segment and column.
  row,      // One per row and column.
};

struct Instruction {
  Kind kind = Kind::literal;
  Op op = Op::add;                 // For apply and scan.
  Reducer reducer = Reducer::sum;  // For reduce.
  DType type = DType::float32;     // The compute type of the result.
  DType storage = DType::float32;  // For load, lookup and narrow.
  Level level = Level::uniform;
  int slot = 0;                            // For load, lookup and scalar.
  std::array<int, 3> args = {-1, -1, -1};  // Earlier instructions; -1 where there is none.
  std::uint64_t bits = 0;                  // For literal: a value of `type`, in the low bytes.

  friend bool operator==(const Instruction&, const Instruction&) = default;
};

// Writes a value to the output with the store's own index. The value has the compute type of
// `storage`, and is rounded or wrapped to fit. Its level may be below the store's.
struct Store {
  int value = 0;
  DType storage = DType::float32;
  Level level = Level::row;  // segment or row.
};

// One trip over the rows. Each list is in execution order.
struct Pass {
  // Every row-level instruction that the pass needs, even if an earlier pass computed it too: an
  // engine may keep such a value or compute it again.
  std::vector<int> rows;
  std::vector<int> reductions;
  std::vector<int> stores;  // The row-level stores, as indices into Program::stores.
  std::vector<int> after;   // Segment-level instructions that the reductions made computable.
};

// Run `uniform` once. For each segment run `before`, the passes, then the segment-level stores.
// A Program of the map family has one pass, and no segment-level instruction or position.
struct Program {
  std::vector<Instruction> instructions;  // None is dead.
  std::vector<DType> inputs;              // Storage dtypes. Each is loaded by one instruction.
  std::vector<DType> scalars;             // Compute types. Each is read by one instruction.
  std::vector<Store> stores;              // One per output.

  std::vector<int> uniform;
  std::vector<int> before;
  std::vector<Pass> passes;  // Empty if nothing depends on the rows.
  int scan = -1;             // The instruction that scans, if any.
  bool checks = false;       // Whether any instruction checks an index.

  // Equal Programs have equal keys, so engines cache what they compile by it.
  std::string key;
  std::size_t hash = 0;  // Of `key`.

  DerivedSlot cpu_plan;
};

// Whether its scan is a linear recurrence: h[i] = decay[i] * h[i - 1] + x[i].
inline bool decays(const Program& program) {
  return program.scan >= 0 && program.instructions[program.scan].args[1] >= 0;
}

using ProgramPtr = std::shared_ptr<const Program>;

}  // namespace serrate::detail
