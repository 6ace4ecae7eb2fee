// Runs a ScoreProgram on tiles of scores, through the interpreter.
#pragma once

#include <cstdint>

#include "cpu/attention/problem.hpp"
#include "cpu/interpreter/frame.hpp"

namespace serrate::detail::cpu::attention {

// One thread's state.
class ScoreInterpreter {
 public:
  explicit ScoreInterpreter(const Tiling& tiling);

  // Replaces the scores of these keys and columns. It fills the tiles `slopes` and `dropout` if
  // they are not null.
  void run(const Problem& problem, Range keys, Range columns, ScoreTile scores, std::byte* slopes,
           std::byte* dropout);

  // For Frame::run.
  std::int64_t elements(Level level) const { return level == Level::row ? rows_ * columns_ : 1; }
  std::byte* destination(const KernelCall& call) const;
  const std::byte* input(int slot) const { return program_.inputs[slot].memory.address(); }
  void perform(const KernelCall& call, std::byte* scratch);

 private:
  std::int32_t* indices(ScoreSource source) const;
  std::byte* output(int slot) const;
  void number_columns(const Problem& problem, Range columns);
  void repeat_visible_pairs(Band band, std::int64_t columns);
  const std::byte* load(const KernelCall& call, std::byte* scratch);

  const Kernels& kernels_ = kernels();
  const ScoreProgram& program_;
  const Plan& plan_;
  const std::int64_t size_;  // Of a score, in bytes.
  Frame frame_;

  // The rows of the tile that the interpreter is on.
  std::int64_t segment_ = 0;
  std::int64_t first_key_ = 0;
  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
  std::byte* scores_ = nullptr;
  std::byte* slopes_ = nullptr;
  std::byte* dropout_ = nullptr;
};

}  // namespace serrate::detail::cpu::attention
