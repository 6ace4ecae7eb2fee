#include "gpu/segment/register_budget.hpp"

#include <algorithm>
#include <vector>

namespace serrate::detail::gpu {
namespace {

constexpr int kMaxHeldElements = 24;  // Of each input.
// Row-level instructions in an unrolled pass, which bounds the time to compile.
constexpr int kMaxUnrolled = 600;
constexpr int kMaxTileRows = 384;  // Nearly always holds 32 segments with a mean length of 8.
constexpr int kTileBytes = 4608;

// An upper bound on the size of a struct of packs of these dtypes.
int struct_bytes(const std::vector<DType>& members, int columns) {
  int widest = 1;
  for (const DType member : members) widest = std::max(widest, size_of(member));
  return widest * columns * std::max(1, static_cast<int>(members.size()));
}

int row_instructions(const Program& program) {
  int instructions = 1;
  for (const Pass& pass : program.passes) instructions += static_cast<int>(pass.rows.size());
  return instructions;
}

// Rows in registers save later passes a load. With one pass, occupancy is worth more.
int held_bytes(const Program& program) {
  if (program.scan >= 0) return 96;
  return program.passes.size() > 1 ? 192 : 64;
}

// Whether it needs no more registers than a softmax.
bool is_small(const Program& program, std::span<const SegmentOperand> inputs) {
  constexpr int kMaxInstructions = 12;
  constexpr int kMaxReductions = 2;
  int reductions = 0;
  for (const Instruction& instruction : program.instructions) {
    if (instruction.level == Level::row && size_of(instruction.type) > 4) return false;
    if (instruction.kind == Kind::scan) return false;
    if (instruction.kind != Kind::reduce) continue;
    if (!info(instruction.reducer).fold) return false;
    ++reductions;
  }
  return inputs.size() == 1 && inputs[0].is_plain_rows() && !inputs[0].strides &&
         row_instructions(program) <= kMaxInstructions && reductions <= kMaxReductions;
}

}  // namespace

RegisterBudget::RegisterBudget(const Program& program, std::span<const SegmentOperand> inputs,
                               Geometry geometry, const Target& target) {
  std::vector<DType> loaded;
  std::vector<DType> stored;
  for (const Instruction& instruction : program.instructions) {
    if (instruction.kind == Kind::load && inputs[instruction.slot].changes_by_row()) {
      loaded.push_back(instruction.storage);
    }
  }
  for (const Store& store : program.stores) {
    if (store.level == Level::row) stored.push_back(store.storage);
  }
  const int columns = geometry.columns;
  const int row_bytes = struct_bytes(loaded, columns);

  // A thread with narrow packs has few bytes in flight, so it takes many warps to keep memory busy.
  int most = target.unroll;
  if (row_bytes <= 8 && columns <= 4 && is_small(program, inputs)) {
    registers = columns == 1 ? 32 : 48;
    if (!geometry.one_pack) most = std::min(most, 4);  // Each row needs an address of its own.
  }
  rows = std::clamp(std::min({held_bytes(program) / row_bytes, kMaxHeldElements / columns,
                              kMaxUnrolled / (row_instructions(program) * columns)}),
                    1, most);

  if (target.has_warps() && geometry.one_pack && !program.passes.empty()) {
    const int entry_bytes = std::max(row_bytes, struct_bytes(stored, columns));
    tile_rows = std::min(kMaxTileRows, kTileBytes / entry_bytes / target.warp * target.warp);
  }
}

}  // namespace serrate::detail::gpu
