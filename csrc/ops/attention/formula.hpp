// A Formula is what attention computes for each pair of a query and a key, besides their product:
// the user's score, its slope, and the factor of dropout.
//
// It is traced from ops, and holds no values. Whatever is the same for all pairs is an operand,
// which the surrounding code computes. It runs in the kernels as a Program, or again as ops.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "ops/internal.hpp"
#include "program/attention.hpp"

namespace serrate::detail {

// What a Formula takes: arrays of one shape.
struct Pair {
  Array score;
  Array head;  // These three are int32.
  Array query;
  Array key;
  std::optional<Array> seed;  // With dropout: the segment's, as a uint64.
};

// What it gives, as ScoreProgram names them.
struct PairResults {
  std::optional<Array> score;
  std::optional<Array> slope;
  std::optional<Array> dropout;
};

// Equal ones are one object, which lives as long as the process.
struct Formula {
  static constexpr int kPairArguments = 4;  // The first nodes, in the order of ScoreSource.

  // After those, each node without an op is the next operand: a scalar, a 0-D tensor, or the table
  // of a kLookup. With dropout, the first is the (B,) seeds. An op is pointwise, or a marker.
  std::vector<Node> nodes;
  int score = -1;  // Nodes, or -1.
  int slope = -1;
  int dropout = -1;

  ProgramPtr program;
  std::vector<int> input_sources;  // By slot: a pair's argument, or kPairArguments + an operand.
  std::vector<int> scalar_sources;
  std::int64_t digest = 0;  // Of the nodes. It is the same in every process.
};

// `examples` has a spec for each node, and `draft` only its nodes and results.
const Formula& interned(Formula draft, const std::vector<ValuePtr>& examples);

// Runs it as ops. The pair has the seed, so that operand is not read.
PairResults evaluate(const Formula& formula, const Pair& pair, std::span<const ValuePtr> operands);

// A Formula with its operands, as a launch takes them. Without a Formula it is the plain score.
class BoundFormula {
 public:
  BoundFormula(const Formula* formula, std::span<const ValuePtr> operands);
  ScoreProgram program() const;

 private:
  const Formula* formula_;
  SmallVector<ScoreInput, 8> inputs_;
  SmallVector<std::uint64_t, 8> scalars_;
  SmallVector<BufferPtr, 2> tables_;
};

}  // namespace serrate::detail
