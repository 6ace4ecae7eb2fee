// A Plan is a Program lowered for the CPU's vectorized interpreter: lists of kernel calls, each of
// which processes one tile.
//
// A tile is a few thousand elements, so that a call's result is still in L1 when the next call
// reads it, and dispatch is amortized over many vectors. Each value is assigned a slot in the
// thread's scratch memory. Row-level values reuse slots by liveness, as in register allocation.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "cpu/kernels.hpp"
#include "program/program.hpp"

namespace serrate::detail::cpu {

// Each scratch slot fits one tile of 8-byte elements, plus padding for the last vector store. An
// odd number of extra cache lines keeps the slots from mapping to the same cache sets.
inline constexpr std::int64_t kScratchSlotBytes =
    8 * kTileElements + kOverrunBytes + 17 * kLineBytes;

// The size of the pass cache (pass_cache.cpp), in scratch slots: about 1 MiB.
inline constexpr int kPassCacheSlots = 60;

enum class Action : std::uint8_t {
  // Run by the Frame, in the same way for every kernel family.
  literal,
  scalar,
  apply,
  convert,
  check,
  lookup,  // In the input's storage dtype.
  fill,    // Broadcasts a uniform value to an array.
  // Run by the family's tile.
  load,
  store,
  position,
  length,
  segment,
  broadcast_rows,  // Repeats a segment's value for each of its rows.
  reduce,          // Whole segments.
  accumulate,      // Adds one tile of a long segment to the accumulators.
  scan,
  load_cached,  // Reads a value from the pass cache.
  combined,     // Takes rows, and perhaps a segment-level value.
};

struct Combination;  // In combine.hpp.

struct KernelCall {
  Action action = Action::literal;
  Level level = Level::uniform;            // Of the result, or of the store.
  int size = 0;                            // Of an element of the result, in bytes.
  int value = -1;                          // The result, as an index into the frame's values.
  std::array<int, 3> args = {-1, -1, -1};  // Indices of values too.
  int slot = 0;             // Which input, scalar or output. Or an offset in the pass cache.
  bool as_operand = false;  // For broadcast_rows: only `apply` reads it, so it may stay uniform.
  bool cached = false;      // Whether the result goes to the pass cache.
  int output = -1;          // An output that the result may be written straight to.
  std::int64_t scratch_offset = 0;  // The byte offset of the result's scratch slot.
  std::uint64_t bits = 0;           // Of a literal, a check or a scan.
  ApplyKernel apply = nullptr;
  ConvertKernel convert = nullptr;  // Also for a load from a small dtype.
  const FoldKernels* reduce = nullptr;
  const StatefulKernels* stateful = nullptr;  // Set instead of `reduce`.
  const FoldKernels* narrow = nullptr;        // Set as well as either, for rows on narrow lanes.
  const ScanKernels* scan = nullptr;
  // Set for a fused weighted sum, which loads its own two factors.
  const WeightedKernels* weighted = nullptr;
  std::shared_ptr<const Combination> combination;
};

using KernelCalls = std::vector<KernelCall>;

// A reduction over a long segment.
struct LongReduction {
  KernelCall result;    // The call that would reduce whole segments.
  std::int64_t totals;  // The byte offset of the accumulators' scratch slot.
};

// One pass over a segment that is longer than a tile. It recomputes the row-level values that it
// needs from earlier passes.
struct LongPass {
  KernelCalls prepare;  // Loop-invariant calls, hoisted out of the loop over tiles.
  KernelCalls tile;
  std::vector<LongReduction> reductions;
  KernelCalls after;
  bool has_64_bit_rows = false;
};

struct Plan final : Derived {
  int value_count = 0;
  std::int64_t scratch_bytes = 0;
  bool only_reduces = false;  // Whether rows are only loaded, unconverted, and reduced.
  int widest = 1;             // The size of the largest row-level element.

  KernelCalls uniform;
  // The rest of the Program, for a tile of the map family or a tile of whole segments.
  KernelCalls whole;
  // The same for one long segment.
  KernelCalls before;
  std::vector<LongPass> passes;
  KernelCalls finish;
  // Alternative passes that cache costly values rather than recompute them, for a segment of up to
  // `pass_cache_elements`. A value's array starts at its call's `slot` times that many bytes.
  std::vector<LongPass> caching_passes;
  std::int64_t pass_cache_elements = 0;

  // If the Program only sums the product of two inputs: an alternative plan that calls the fused
  // weighted sum, and which inputs those are. It applies when one input has a weight per row of the
  // other.
  std::shared_ptr<const Plan> weighted;
  std::array<int, 2> factors = {};
  bool first_is_cotangent = false;

  // Alternative plans, or null: on narrow lanes, and with combined loops.
  std::shared_ptr<const Plan> narrow;
  std::shared_ptr<const Plan> combined;
  KernelCalls separate;  // In a combined plan: `whole` as it was.
};

// The loop for an `apply` instruction on these lanes, or null.
ApplyKernel apply_kernel(const Program& program, const Instruction& instruction, DType lanes);

// Fills in `caching_passes` and `pass_cache_elements`, if any value is worth caching.
void plan_pass_cache(const Program& program, Plan& plan);

// Built on first use, and cached in the Program.
const Plan& plan_of(const Program& program);

}  // namespace serrate::detail::cpu
