// The interpreter. A Frame is one thread's state while it runs a Plan: where each value now is.
//
// That need not be its home. A load of contiguous memory only points at it, and a step whose result
// is stored writes straight to the output, so `a + b` moves no byte more than a plain loop would.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "cpu/interpreter/indexed.hpp"
#include "cpu/interpreter/plan.hpp"
#include "cpu/interpreter/read_ahead.hpp"
#include "cpu/runtime/isa.hpp"
#include "cpu/runtime/scratch.hpp"

namespace serrate::detail::cpu {

// An output this large would only push everything else out of the caches, so it is computed at home
// and streamed past them.
inline constexpr std::int64_t kStreamedBytes = 16 << 20;

class Frame {
 public:
  // Computes the uniform values. `spare_homes` are for the family's own use.
  Frame(const Plan& plan, std::span<const std::uint64_t> scalars, int spare_homes);
  ~Frame();

  std::byte* home(std::int64_t offset) const { return scratch_.data() + offset; }
  std::byte* spare(int index) const { return home(plan_.home_bytes + index * kHomeBytes); }

  const Operand& operand(int index) const { return values_[index]; }
  const std::byte* value(int index) const { return values_[index].data; }
  void set_value(int index, const std::byte* data) { values_[index] = {data, Operand::kArray}; }

  // Makes the step's result one element, in every lane.
  void set_uniform(const Step& step, std::uint64_t element) {
    kernels_.of_size[step.size].fill(home(step.home), element, kUniformElements);
    values_[step.value] = {home(step.home), Operand::kUniform};
  }

  // In the low bytes.
  std::uint64_t first_element(int index, int size) const {
    std::uint64_t bits = 0;
    std::memcpy(&bits, value(index), size == 4 ? 4 : 8);
    return bits;
  }

  ReadAhead& read_ahead() { return read_ahead_; }

  // Copies a result to its place in an output, unless it was computed there.
  void write(std::byte* to, const std::byte* from, std::int64_t bytes, bool streamed) {
    if (to == from) return;
    streamed_ |= streamed;
    (streamed ? kernels_.stream : kernels_.copy)(to, from, bytes);
  }

  // Runs steps over a tile, of which the family knows the shape and the place:
  //   tile.elements(level)      how many elements a value of that level has
  //   tile.destination(step)    where else than its home the step may write, or null
  //   tile.input(slot)          where an input starts
  //   tile.perform(step, home)  does any action that is left to it, and sets the result's value
  template <class Tile>
  void run(const Steps& steps, Tile& tile) {
    for (const Step& step : steps) {
      std::byte* to = step.output >= 0 || step.kept ? tile.destination(step) : nullptr;
      if (to == nullptr) to = home(step.home);
      if (step.action != Action::load) read_ahead_.advance();
      if (step.action == Action::lookup) {
        look_up(to, tile.input(step.slot), step.size, values_[step.args[0]],
                tile.elements(step.level));
        set_value(step.value, to);
      } else if (step.action <= Action::fill) {
        compute(step, to, tile.elements(step.level));
        set_value(step.value, to);
      } else {
        tile.perform(step, to);
      }
    }
  }

 private:
  void compute(const Step& step, std::byte* to, std::int64_t count) const {
    if (step.action == Action::apply) {
      Operand args[3];
      for (int i = 0; i < 3 && step.args[i] >= 0; ++i) args[i] = values_[step.args[i]];
      step.apply(to, args, count);
    } else if (step.action == Action::convert) {
      step.convert(to, value(step.args[0]), count);
    } else if (step.action == Action::check) {
      check_indices(static_cast<Indexer>(step.bits), to, values_[step.args[0]],
                    values_[step.args[1]], count);
    } else {
      kernels_.of_size[step.size].fill(to, bits_of(step), count);
    }
  }

  // The element that a literal, scalar or fill repeats.
  std::uint64_t bits_of(const Step& step) const {
    if (step.action == Action::literal) return step.bits;
    if (step.action == Action::scalar) return scalars_[step.slot];
    return first_element(step.args[0], step.size);
  }

  const Kernels& kernels_ = kernels();
  const Plan& plan_;
  std::span<const std::uint64_t> scalars_;
  Scratch scratch_;  // The homes, the spare homes, then values_.
  Operand* values_;
  ReadAhead read_ahead_;
  bool streamed_ = false;
};

inline Frame::Frame(const Plan& plan, std::span<const std::uint64_t> scalars, int spare_homes)
    : plan_(plan),
      scalars_(scalars),
      scratch_(plan.home_bytes + spare_homes * kHomeBytes +
               plan.value_count * std::int64_t{sizeof(Operand)}),
      values_(reinterpret_cast<Operand*>(spare(spare_homes))) {
  for (const Step& step : plan.uniform) {
    compute(step, home(step.home), kUniformElements);
    values_[step.value] = {home(step.home), Operand::kUniform};
  }
}

inline Frame::~Frame() {
  if (streamed_) kernels_.fence();
}

}  // namespace serrate::detail::cpu
