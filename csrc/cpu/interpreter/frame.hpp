// The interpreter loop. A Frame is one thread's state while it runs a Plan: its scratch slots, and
// a pointer to each value.
//
// A value need not be in its scratch slot. A contiguous load just points into the input, and a call
// whose result is stored writes straight to the output, so `a + b` copies no more than a plain loop
// would.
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

// An output this large would evict everything else from the caches, so it is computed in scratch
// and written with non-temporal stores.
inline constexpr std::int64_t kStreamedBytes = 16 << 20;

class Frame {
 public:
  // Computes the uniform values. `temporary_slots` are extra scratch slots for the family's own
  // use.
  Frame(const Plan& plan, std::span<const std::uint64_t> scalars, int temporary_slots);
  ~Frame();

  std::byte* scratch(std::int64_t offset) const { return scratch_.data() + offset; }
  std::byte* temporary(int index) const {
    return scratch(plan_.scratch_bytes + index * kScratchSlotBytes);
  }

  const ValueRef& operand(int index) const { return values_[index]; }
  const std::byte* value(int index) const { return values_[index].data; }
  void set_value(int index, const std::byte* data) { values_[index] = {data, ValueRef::kArray}; }

  // Sets the call's result to a uniform value.
  void set_uniform(const KernelCall& call, std::uint64_t element) {
    kernels_.of_size[call.size].fill(scratch(call.scratch_offset), element, kUniformElements);
    values_[call.value] = {scratch(call.scratch_offset), ValueRef::kUniform};
  }

  // In the low bytes.
  std::uint64_t first_element(int index, int size) const {
    std::uint64_t bits = 0;
    std::memcpy(&bits, value(index), size == 4 ? 4 : 8);
    return bits;
  }

  ReadAhead& read_ahead() { return read_ahead_; }

  // Copies a result to an output, unless it was computed there.
  void write(std::byte* to, const std::byte* from, std::int64_t bytes, bool streamed) {
    if (to == from) return;
    streamed_ |= streamed;
    (streamed ? kernels_.stream : kernels_.copy)(to, from, bytes);
  }

  // Notes that a kernel has written past the caches.
  void set_streamed() { streamed_ = true; }

  // Runs calls over one tile. The kernel family supplies:
  //   tile.elements(level)         how many elements a value of that level has
  //   tile.destination(call)       where the call may write instead of its scratch slot, or null
  //   tile.input(slot)             where an input starts
  //   tile.perform(call, scratch)  runs one of the family's actions, and sets the result's value
  template <class FamilyTile>
  void run(const KernelCalls& calls, FamilyTile& tile) {
    for (const KernelCall& call : calls) {
      std::byte* to = call.output >= 0 || call.cached ? tile.destination(call) : nullptr;
      if (to == nullptr) to = scratch(call.scratch_offset);
      if (call.action != Action::load) read_ahead_.advance();
      if (call.action == Action::lookup) {
        look_up(to, tile.input(call.slot), call.size, values_[call.args[0]],
                tile.elements(call.level));
        set_value(call.value, to);
      } else if (call.action <= Action::fill) {
        compute(call, to, tile.elements(call.level));
        set_value(call.value, to);
      } else {
        tile.perform(call, to);
      }
    }
  }

 private:
  void compute(const KernelCall& call, std::byte* to, std::int64_t count) const {
    if (call.action == Action::apply) {
      ValueRef args[3];
      for (int i = 0; i < 3 && call.args[i] >= 0; ++i) args[i] = values_[call.args[i]];
      call.apply(to, args, count);
    } else if (call.action == Action::convert) {
      call.convert(to, value(call.args[0]), count);
    } else if (call.action == Action::check) {
      check_indices(static_cast<Indexer>(call.bits), to, values_[call.args[0]],
                    values_[call.args[1]], count);
    } else {
      kernels_.of_size[call.size].fill(to, bits_of(call), count);
    }
  }

  // The element that a literal, scalar or fill repeats.
  std::uint64_t bits_of(const KernelCall& call) const {
    if (call.action == Action::literal) return call.bits;
    if (call.action == Action::scalar) return scalars_[call.slot];
    return first_element(call.args[0], call.size);
  }

  const Kernels& kernels_ = kernels();
  const Plan& plan_;
  std::span<const std::uint64_t> scalars_;
  Scratch scratch_;  // The plan's slots, the temporary slots, then values_.
  ValueRef* values_;
  ReadAhead read_ahead_;
  bool streamed_ = false;
};

inline Frame::Frame(const Plan& plan, std::span<const std::uint64_t> scalars, int temporary_slots)
    : plan_(plan),
      scalars_(scalars),
      scratch_(plan.scratch_bytes + temporary_slots * kScratchSlotBytes +
               plan.value_count * std::int64_t{sizeof(ValueRef)}),
      values_(reinterpret_cast<ValueRef*>(temporary(temporary_slots))) {
  for (const KernelCall& call : plan.uniform) {
    compute(call, scratch(call.scratch_offset), kUniformElements);
    values_[call.value] = {scratch(call.scratch_offset), ValueRef::kUniform};
  }
}

inline Frame::~Frame() {
  if (streamed_) kernels_.fence();
}

}  // namespace serrate::detail::cpu
