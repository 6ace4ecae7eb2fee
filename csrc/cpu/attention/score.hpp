// Runs a ScoreProgram on tiles of scores, through the interpreter.
//
// What depends on neither the key nor the score, such as ALiBi's slope, is computed for one row of
// a tile and repeated.
#pragma once

#include <cstdint>

#include "cpu/attention/problem.hpp"
#include "cpu/interpreter/frame.hpp"

namespace serrate::detail::cpu::attention {

// Tiles for the results of a ScoreProgram. Each is null if it is not given or not wanted.
struct ScoreOutputs {
  std::byte* scores = nullptr;
  std::byte* slopes = nullptr;
  std::byte* dropout = nullptr;
};

// One thread's state.
class ScoreInterpreter {
 public:
  explicit ScoreInterpreter(const Tiling& tiling);

  // It may change the `scores` of pairs outside the window.
  void run(const Problem& problem, Range keys, Range columns, ScoreTile scores,
           const ScoreOutputs& outputs);

  // For Frame::run.
  std::int64_t elements(Level /*level*/) const { return rows_ * width_; }
  std::byte* destination(const KernelCall& call) const { return output(call.output); }
  const std::byte* input(int slot) const { return program_.inputs[slot].memory.address(); }
  void perform(const KernelCall& call, std::byte* scratch);

 private:
  // The Plan's calls, in two lists.
  struct Calls {
    explicit Calls(const ScoreProgram& program);

    KernelCalls of_columns;
    KernelCalls of_pairs;
    // The calls among the first that repeat a row for the others, each in a temporary slot.
    KernelCalls repeats;
  };

  std::byte* output(int slot) const;
  void load(const KernelCall& call, std::byte* scratch) const;
  void repeat_row(const KernelCall& call);
  void copy_visible_pairs(Band band);

  const Kernels& kernels_ = kernels();
  const ScoreProgram& program_;
  const std::int64_t size_;  // Of a score, in bytes.
  const Calls calls_;
  Frame frame_;

  // The tile, and the rows of it that the interpreter is on.
  const Problem* problem_ = nullptr;
  Range columns_;
  std::int64_t width_ = 0;  // With the padding.
  ScoreOutputs outputs_;
  Range keys_;
  std::int64_t rows_ = 0;
  std::int64_t offset_ = 0;  // In bytes.
  std::byte* scores_ = nullptr;
};

}  // namespace serrate::detail::cpu::attention
