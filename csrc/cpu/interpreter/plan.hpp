// A Plan is a Program in the form that the interpreter runs: lists of kernel calls over a tile.
//
// A tile is a few thousand elements, so that a step's result is still in the nearest cache when the
// next step reads it, and the cost of interpreting is shared by many vectors. Each value has a home
// in the thread's scratch memory. Values that change by row share homes, by their lifetimes.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "cpu/kernels.hpp"
#include "program/program.hpp"

namespace serrate::detail::cpu {

// A home holds a tile of the widest type and an overrun. The odd number of lines beyond that keeps
// the homes from falling on the same cache sets.
inline constexpr std::int64_t kHomeBytes = 8 * kTileElements + kOverrunBytes + 17 * kLineBytes;

// The room for the values that a long segment keeps between its passes: about 1 MiB.
inline constexpr int kKeptHomes = 60;

enum class Action : std::uint8_t {
  // The same in every family.
  literal,
  scalar,
  apply,
  convert,
  check,
  lookup,  // As the input stores it.
  fill,    // A uniform value as an array.
  // Left to the family.
  load,
  store,
  position,
  length,
  segment,
  spread,      // A segment's value for each of its rows.
  reduce,      // Whole segments.
  accumulate,  // A tile of a long segment, into running totals.
  scan,
  recall,  // A value that an earlier pass kept.
};

struct Step {
  Action action = Action::literal;
  Level level = Level::uniform;            // Of the result, or of the store.
  int size = 0;                            // Of an element of the result, in bytes.
  int value = -1;                          // The result, as an index into the frame's values.
  std::array<int, 3> args = {-1, -1, -1};  // Values too.
  int slot = 0;             // Of the input, scalar or output. Or a kept value's place.
  bool as_operand = false;  // Of a spread: only `apply` reads it, which can take a uniform value.
  bool kept = false;        // Whether the result is written where a later pass can recall it.
  int output = -1;          // An output that the result may be written straight to.
  std::int64_t home = 0;    // In bytes from the start of the homes.
  std::uint64_t bits = 0;   // Of a literal, a check or a scan.
  ApplyKernel apply = nullptr;
  ConvertKernel convert = nullptr;  // Also for a load from a small dtype.
  const ReduceKernels* reduce = nullptr;
  const StatefulKernels* stateful = nullptr;  // In place of `reduce`.
  const ScanKernels* scan = nullptr;
  // Of a reduction that reads the plan's factors itself.
  const WeightedKernels* weighted = nullptr;
};

using Steps = std::vector<Step>;

// A reduction over a long segment.
struct LongReduction {
  Step result;          // The step that would reduce whole segments.
  std::int64_t totals;  // The home of the running totals.
};

// A pass over a segment that is longer than a tile. It computes again what it needs of earlier
// ones.
struct LongPass {
  Steps prepare;  // What is the same for every tile.
  Steps tile;
  std::vector<LongReduction> reductions;
  Steps after;
  bool has_64_bit_rows = false;
};

struct Plan final : Derived {
  int value_count = 0;
  std::int64_t home_bytes = 0;
  bool only_reduces = false;  // Whether the rows are only loaded, as they are stored, and reduced.

  Steps uniform;
  // The rest of the Program, for a tile of the map family or a tile of whole segments.
  Steps whole;
  // The same for one long segment.
  Steps before;
  std::vector<LongPass> passes;
  Steps finish;
  // Passes that keep costly values instead, for a segment of up to so many elements. Each element
  // has a few bytes, and a value's place is the first of its own.
  std::vector<LongPass> keeping_passes;
  std::int64_t kept_elements = 0;

  // If all that the rows do is sum the product of two inputs, a plan with no step on rows, and the
  // slots of those inputs. It serves where one is a weight for each row of the other.
  std::shared_ptr<const Plan> weighted;
  std::array<int, 2> factors = {};
  bool first_is_cotangent = false;
};

// Fills in `keeping_passes` and `kept_elements`, if anything is worth keeping.
void offer_keeping(const Program& program, Plan& plan);

// Made on first use, and kept in the Program.
const Plan& plan_of(const Program& program);

}  // namespace serrate::detail::cpu
