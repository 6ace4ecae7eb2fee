// ProgramBuilder: how the graph writes a Program, one instruction at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "program/fault.hpp"
#include "program/program.hpp"

namespace serrate::detail {

// A value in a Program being built, with the dtype that it stands for.
struct Term {
  int instruction = -1;
  DType dtype = DType::float32;
};

// Takes operations on any dtype. It picks compute types, wraps narrow integers after each
// operation, eliminates common subexpressions and dead code, and sorts the rest into passes.
class ProgramBuilder {
 public:
  // `tag` is the caller's name for an input or a scalar. `level` is segment or row.
  Term load(int tag, DType dtype, Level level);
  Term scalar(int tag, DType dtype);
  Term literal(std::uint64_t bits, DType dtype);  // `bits` holds a value of the compute type.
  Term position();
  Term length();
  Term segment();

  // The operands have the dtype that the op's rule asks for.
  Term apply(Op op, std::span<const Term> operands);
  // Exact for any two dtypes, even where neither holds all values of the other.
  Term compare(Op op, Term a, Term b);
  Term cast(Term value, DType dtype);
  // Rounds to a half type. Other instructions leave such a value as an unrounded float32.
  Term round_to_storage(Term value);
  // An empty segment gives the identity of the value's dtype. Sums and products of narrow integers
  // are not wrapped: widen them first.
  Term reduce(Reducer reducer, Term value);
  // The value and the decay have one dtype, which is its own compute type.
  Term scan(Op op, bool reverse, Term value, std::optional<Term> decay = {});
  void store(Term value, Level level);
  // A row-level store whose launch reduces the value first, and so cannot round it for the Program.
  void store_for_reduction(Term value);

  // `lookup` and `check` run once per element of this level, even if their arguments change less
  // often. Hoisted, they could report a bad index for an empty segment, which reads nothing.
  void set_level(Level level) { level_ = level; }
  Term lookup(int tag, DType dtype, Term index);
  Term check(Indexer indexer, Term index, Term size);

  struct Result {
    ProgramPtr program;
    std::vector<int> input_tags;  // By slot. Those that no store depends on are gone.
    std::vector<int> scalar_tags;
  };
  Result finish() const;

 private:
  Term add(Instruction instruction, DType dtype);
  Term narrow(Term value, DType dtype);
  Term nonzero(Term value);
  Term next_half(Term from, Term to);  // nextafter, for a type that is computed as float32.

  std::vector<Instruction> instructions_;
  std::vector<Store> stores_;
  Level level_ = Level::row;
};

}  // namespace serrate::detail
