// Type legalization, dead code elimination and the scheduling of instructions into passes.
#include "program/builder.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

#include "core/message.hpp"
#include "program/ranges.hpp"
#include "program/schedule.hpp"

namespace serrate::detail {
namespace {

// Marks the arguments of marked instructions, and theirs, wherever `follow` holds.
template <class Follow>
void mark_arguments(const std::vector<Instruction>& instructions, std::vector<bool>& marked,
                    Follow follow) {
  for (auto i = std::ssize(instructions) - 1; i >= 0; --i) {
    if (!marked[i] || !follow(instructions[i])) continue;
    for (const int arg : instructions[i].args) {
      if (arg >= 0) marked[arg] = true;
    }
  }
}

void list_rows(const Program& program, Pass& pass) {
  const auto on_rows = [](const Instruction& instruction) {
    return instruction.level == Level::row;
  };
  std::vector<bool> needed(program.instructions.size());
  for (const int reduction : pass.reductions) {
    needed[program.instructions[reduction].args[0]] = true;
  }
  for (const int store : pass.stores) needed[program.stores[store].value] = true;
  mark_arguments(program.instructions, needed, on_rows);
  for (int i = 0; i < std::ssize(needed); ++i) {
    if (needed[i] && on_rows(program.instructions[i])) pass.rows.push_back(i);
  }
}

std::string key_of(const Program& program) {
  const auto code = [](auto value) { return static_cast<char>('0' + static_cast<int>(value)); };
  std::string key;
  for (const Instruction& instruction : program.instructions) {
    key += message(code(instruction.kind), code(instruction.op), code(instruction.reducer),
                   code(instruction.type), code(instruction.storage), code(instruction.level),
                   instruction.args[0], ',', instruction.args[1], ',', instruction.args[2], ',',
                   instruction.bits, ';');
  }
  for (const Store& store : program.stores) {
    key += message('>', code(store.storage), code(store.level), store.value);
  }
  return key;
}

}  // namespace

void sort_into_passes(Program& program) {
  const auto pass = [&program](int index) -> Pass& {
    if (index >= std::ssize(program.passes)) program.passes.resize(index + 1);
    return program.passes[index];
  };
  std::vector<int> waits(program.instructions.size());  // Passes that must end before it is known.
  for (int i = 0; i < std::ssize(waits); ++i) {
    const Instruction& instruction = program.instructions[i];
    for (const int arg : instruction.args) {
      if (arg >= 0) waits[i] = std::max(waits[i], waits[arg]);
    }
    if (instruction.kind == Kind::reduce) {
      pass(waits[i]++).reductions.push_back(i);
    } else if (instruction.level == Level::uniform) {
      program.uniform.push_back(i);
    } else if (instruction.level == Level::segment) {
      (waits[i] == 0 ? program.before : pass(waits[i] - 1).after).push_back(i);
    }
  }
  for (int i = 0; i < std::ssize(program.stores); ++i) {
    const Store& store = program.stores[i];
    if (store.level == Level::row) pass(waits[store.value]).stores.push_back(i);
  }
  for (Pass& each : program.passes) list_rows(program, each);
}

Term ProgramBuilder::add(Instruction instruction, DType dtype) {
  instruction.type = compute_type(dtype);
  for (const int arg : instruction.args) {
    if (arg >= 0 && instruction.kind != Kind::reduce) {
      instruction.level = std::max(instruction.level, instructions_[arg].level);
    }
  }
  const auto index = std::ranges::find(instructions_, instruction) - instructions_.begin();
  if (index == std::ssize(instructions_)) instructions_.push_back(instruction);
  return {static_cast<int>(index), dtype};
}

Term ProgramBuilder::load(int tag, DType dtype, Level level) {
  return add({.kind = Kind::load, .storage = dtype, .level = level, .slot = tag}, dtype);
}

Term ProgramBuilder::scalar(int tag, DType dtype) {
  return add({.kind = Kind::scalar, .storage = dtype, .slot = tag}, dtype);
}

Term ProgramBuilder::literal(std::uint64_t bits, DType dtype) {
  return add({.kind = Kind::literal, .bits = bits}, dtype);
}

Term ProgramBuilder::position() {
  return add({.kind = Kind::position, .level = Level::row}, DType::int64);
}

Term ProgramBuilder::length() {
  return add({.kind = Kind::length, .level = Level::segment}, DType::int64);
}

Term ProgramBuilder::segment() {
  return add({.kind = Kind::segment, .level = Level::segment}, DType::int64);
}

Term ProgramBuilder::nonzero(Term value) {
  return apply(Op::not_equal, std::array{value, literal(0, value.dtype)});
}

Term ProgramBuilder::narrow(Term value, DType dtype) {
  if (dtype == DType::boolean) return nonzero(value);
  return add({.kind = Kind::narrow, .storage = dtype, .args = {value.instruction, -1, -1}}, dtype);
}

// Adding a little over half an ulp and rounding gives the next number. Towards zero the ulp may be
// half as large, and the same amount is then a little over one ulp.
Term ProgramBuilder::next_half(Term from, Term to) {
  const DType dtype = from.dtype;
  const bool is_brain = dtype == DType::bfloat16;
  const auto number = [&](float value) {
    return literal(std::bit_cast<std::uint32_t>(value), dtype);
  };
  const auto of = [this](Op op, auto... operands) { return apply(op, std::array{operands...}); };
  const Term least = number(is_brain ? 0x1p-133F : 0x1p-24F);
  const Term largest = number(is_brain ? 0x1.fep127F : 0x1.ffcp15F);
  const Term share = of(Op::multiply, of(Op::abs, from), number(is_brain ? 0x1.2p-8F : 0x1.2p-11F));
  const Term gap = of(Op::subtract, to, from);
  const Term moved = of(Op::add, from, of(Op::copysign, of(Op::maximum, share, least), gap));
  const Term size = of(Op::where, of(Op::isinf, from), largest, narrow(moved, dtype));
  const Term is_zero = of(Op::equal, from, number(0));
  const Term next = of(Op::copysign, size, of(Op::where, is_zero, to, from));
  const Term unless_nan = of(Op::where, of(Op::isnan, gap), gap, next);
  return of(Op::where, of(Op::equal, from, to), to, unless_nan);
}

Term ProgramBuilder::apply(Op op, std::span<const Term> operands) {
  const DType dtype = operands.back().dtype;
  if (info(op).rule == Rule::rounding && !is_float(dtype)) return operands[0];
  if (op == Op::nextafter && size_of(dtype) == 2) {
    return next_half(round_to_storage(operands[0]), round_to_storage(operands[1]));
  }
  if (op == Op::bitwise_invert && dtype == DType::boolean) op = Op::logical_not;

  Instruction instruction{.kind = Kind::apply, .op = op};
  std::ranges::transform(operands, instruction.args.begin(), &Term::instruction);
  if (gives_bool(info(op).rule)) return add(instruction, DType::boolean);

  const Term result = add(instruction, dtype);
  const bool wraps = !is_float(dtype) && size_of(dtype) < 4 && !stays_in_range(op);
  return wraps ? narrow(result, dtype) : result;
}

Term ProgramBuilder::compare(Op op, Term a, Term b) {
  const auto of = [this](Op each, auto... terms) { return apply(each, std::array{terms...}); };
  const DType common = result_type(a.dtype, b.dtype);
  if (!is_float(common) || (is_float(a.dtype) && is_float(b.dtype))) {
    return of(op, cast(a, common), cast(b, common));
  }
  // One is an integer. The other is a float, or else a uint64 beside a signed integer.
  const bool swaps = a.dtype > b.dtype;
  const auto [integer, other] = swaps ? std::pair(b, a) : std::pair(a, b);
  const auto compared = [&](Term x, Term y) { return swaps ? of(op, y, x) : of(op, x, y); };
  if (!is_float(other.dtype)) {
    const Term below = compared(literal(0, DType::int32), literal(1, DType::int32));
    const Term is_negative = of(Op::less, integer, literal(0, integer.dtype));
    return of(Op::where, is_negative, below, compared(cast(integer, other.dtype), other));
  }
  const DType type = compute_type(other.dtype);
  const Term real = cast(other, type);
  const Term rounded = cast(integer, type);
  if (size_of(integer.dtype) < size_of(type)) return compared(rounded, real);

  // Rounding keeps the order, but for ties. The float is then a whole number, and with the rounded
  // integer held below the end of its range, one that the integer's dtype holds.
  const double end =
      std::ldexp(1, 8 * size_of(integer.dtype) - (is_signed_integer(integer.dtype) ? 1 : 0));
  const std::uint64_t end_bits = type == DType::float64
                                     ? std::bit_cast<std::uint64_t>(end)
                                     : std::bit_cast<std::uint32_t>(static_cast<float>(end));
  const Term near = of(Op::minimum, rounded, literal(end_bits - 1, type));
  const Term as_integers = compared(integer, cast(real, integer.dtype));
  return of(Op::where, of(Op::equal, near, real), as_integers, compared(near, real));
}

Term ProgramBuilder::cast(Term value, DType dtype) {
  if (value.dtype == dtype) return value;
  if (dtype == DType::boolean) return nonzero(value);
  if (value.dtype == DType::float64 && is_float(dtype) && size_of(dtype) == 2) {
    return narrow(value, dtype);
  }
  if (compute_type(value.dtype) != compute_type(dtype)) {
    const Instruction instruction{.kind = Kind::cast, .args = {value.instruction, -1, -1}};
    value.instruction = add(instruction, dtype).instruction;
  }
  const bool fits = size_of(dtype) >= 4 || value.dtype == DType::boolean;
  return fits ? Term{value.instruction, dtype} : narrow(value, dtype);
}

Term ProgramBuilder::round_to_storage(Term value) {
  const Kind kind = instructions_[value.instruction].kind;
  const bool exact = !is_float(value.dtype) || size_of(value.dtype) >= 4 ||
                     ((kind == Kind::load || kind == Kind::lookup || kind == Kind::narrow) &&
                      instructions_[value.instruction].storage == value.dtype);
  return exact ? value : narrow(value, value.dtype);
}

Term ProgramBuilder::reduce(Reducer reducer, Term value) {
  if (reducer == Reducer::prod && !is_float(value.dtype)) reducer = Reducer::integer_prod;
  const ReducerInfo& row = info(reducer);
  const DType dtype = row.acc.type(value.dtype);
  const Term result = add({.kind = Kind::reduce,
                           .reducer = reducer,
                           .level = Level::segment,
                           .args = {value.instruction, -1, -1}},
                          dtype);
  const Identity identity = row.acc.identity;
  const bool starts_at_limit = identity == Identity::lowest || identity == Identity::highest;
  if (is_float(dtype) || size_of(dtype) >= 4 || !row.fold || !starts_at_limit) return result;
  // The engine starts from the limits of int32, which a narrow dtype cannot hold.
  const int bits = dtype == DType::boolean ? 1 : 8 * size_of(dtype);
  const std::int32_t lowest = is_signed_integer(dtype) ? -(1 << (bits - 1)) : 0;
  const std::int32_t limit = identity == Identity::lowest ? lowest : lowest + (1 << bits) - 1;
  return apply(*row.fold, std::array{result, literal(static_cast<std::uint32_t>(limit), dtype)});
}

Term ProgramBuilder::scan(Op op, bool reverse, Term value, std::optional<Term> decay) {
  return add({.kind = Kind::scan,
              .op = op,
              .level = Level::row,
              .args = {value.instruction, decay ? decay->instruction : -1, -1},
              .bits = reverse ? 1U : 0U},
             value.dtype);
}

Term ProgramBuilder::lookup(int tag, DType dtype, Term index) {
  return add({.kind = Kind::lookup,
              .storage = dtype,
              .level = level_,
              .slot = tag,
              .args = {index.instruction, -1, -1}},
             dtype);
}

Term ProgramBuilder::check(Indexer indexer, Term index, Term size) {
  return add({.kind = Kind::check,
              .level = level_,
              .args = {index.instruction, size.instruction, -1},
              .bits = static_cast<std::uint64_t>(indexer)},
             DType::int64);
}

void ProgramBuilder::store(Term value, Level level) {
  // A store rounds and wraps by itself, but only from the dtype's own compute type.
  const Instruction& instruction = instructions_[value.instruction];
  if (instruction.kind == Kind::narrow && instruction.storage == value.dtype &&
      instructions_[instruction.args[0]].type == instruction.type) {
    value.instruction = instruction.args[0];
  }
  stores_.push_back({value.instruction, value.dtype, level});
}

void ProgramBuilder::store_for_reduction(Term value) {
  stores_.push_back({value.instruction, value.dtype, Level::row});
}

ProgramBuilder::Result ProgramBuilder::finish() const {
  std::vector<bool> live(instructions_.size());
  for (const Store& store : stores_) live[store.value] = true;
  mark_arguments(instructions_, live, [](const Instruction&) { return true; });

  Result result;
  Program program;
  std::vector<int> renamed(instructions_.size());
  for (std::size_t i = 0; i < instructions_.size(); ++i) {
    if (!live[i]) continue;
    Instruction instruction = instructions_[i];
    for (int& arg : instruction.args) {
      if (arg >= 0) arg = renamed[arg];
    }
    const bool loads = instruction.kind == Kind::load || instruction.kind == Kind::lookup;
    if (loads || instruction.kind == Kind::scalar) {
      std::vector<DType>& slots = loads ? program.inputs : program.scalars;
      (loads ? result.input_tags : result.scalar_tags).push_back(instruction.slot);
      instruction.slot = static_cast<int>(slots.size());
      slots.push_back(loads ? instruction.storage : instruction.type);
    }
    renamed[i] = static_cast<int>(program.instructions.size());
    if (instruction.kind == Kind::scan) program.scan = renamed[i];
    if (instruction.kind == Kind::check) program.checks = true;
    program.instructions.push_back(instruction);
  }
  for (Store store : stores_) {
    store.value = renamed[store.value];
    program.stores.push_back(store);
  }
  sort_into_passes(program);
  program.key = key_of(program);
  program.hash = std::hash<std::string>{}(program.key);
  result.program = std::make_shared<const Program>(std::move(program));
  return result;
}

}  // namespace serrate::detail
