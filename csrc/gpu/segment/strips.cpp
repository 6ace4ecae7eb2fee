#include "gpu/segment/strips.hpp"

#include <algorithm>
#include <bit>

#include "gpu/segment/online_softmax.hpp"
#include "gpu/segment/schedule.hpp"
#include "gpu/segment/source.hpp"

namespace serrate::detail::gpu {
namespace {

constexpr int kMaxChunks = 8;
constexpr int kMaxStripRows = 8;
constexpr int kMaxStripBytes = 16;
// Of rows in one thread's registers. Strips shrink to stay within the first.
constexpr int kRoomyBytes = 256;
constexpr int kMaxHeldBytes = 512;
constexpr int kMaxInstructions = 4096;  // In a thread, which bounds the time to compile.

// A thread has a copy of an instruction for each row that it holds, and runs it on zeros beyond the
// segment's end. Copies of a long function run slower than a team's loop, NVRTC takes very long
// over those of an integer hash, and indices must be real. Positions are 64 bits wide, so a `where`
// on them is left to teams too, which skip the rows that it discards.
bool unrolls_well(const Instruction& instruction) {
  if (instruction.level != Level::row) return true;
  if (size_of(instruction.type) == 8 || instruction.kind == Kind::lookup) return false;
  if (instruction.kind != Kind::apply) return true;
  const Op op = instruction.op;
  if (!is_float(instruction.type)) return gives_bool(info(op).rule);
  if (op == Op::pow || op == Op::remainder || op == Op::floor_divide) return false;
  return info(op).rule != Rule::real || op == Op::exp || op == Op::divide || !is_public(op);
}

bool suits_strips(const SegmentLaunch& segment) {
  const Program& program = segment.program;
  const auto is_scattered = [](const SegmentOperand& input) {
    return input.strides || input.heads > 1 || (input.is_gathered() && input.along == Along::row);
  };
  return reducing_passes(program) > 0 && std::ranges::none_of(segment.inputs, is_scattered) &&
         std::ranges::all_of(program.instructions, unrolls_well);
}

// The class of 2, 3, 4, 6, 8, 12, ... strips that holds `needed`.
Strips class_of(int needed) {
  const int power = static_cast<int>(std::bit_ceil(static_cast<unsigned>(needed)));
  const int between = power * 3 / 4;
  if (needed <= between) return {.rows = 1, .count = between, .always = power / 2};
  return {.rows = 1, .count = power, .always = between};
}

}  // namespace

std::optional<Strips> strips_for(const SegmentLaunch& segment, const Target& target) {
  const Program& program = segment.program;
  // The length of a lone segment is often a batch's total, which must compile nothing.
  if (!target.has_warps() || segment.segments != nullptr || segment.count == 1 ||
      segment.width != 1 || segment.length <= kShortRows ||
      segment.length > i64{kMaxChunks} * kChunkRows || !suits_strips(segment)) {
    return {};
  }
  const int length = static_cast<int>(segment.length);
  Strips strips = class_of(static_cast<int>(divide_up(length, kWarpThreads)));
  if (length > kChunkRows) {
    // Teams do as well if they read the rows only once.
    if (std::ssize(program.passes) - std::popcount(online_passes(program)) == 1) return {};
    strips = {.rows = 1,
              .count = kChunkRows / kWarpThreads,
              .chunks = static_cast<int>(divide_up(length, kChunkRows))};
  }

  int widest = 1;
  int row_bytes = 0;
  int instructions = 0;
  for (const Instruction& instruction : program.instructions) {
    if (instruction.level != Level::row) continue;
    ++instructions;
    if (instruction.kind != Kind::load) continue;
    const SegmentOperand& input = segment.inputs[instruction.slot];
    widest = std::max(widest, size_of(instruction.storage));
    // What all segments share stays in cache.
    if (input.along == Along::row || input.is_gathered()) row_bytes += size_of(instruction.storage);
  }
  for (const Store& store : program.stores) {
    if (store.level == Level::row) widest = std::max(widest, size_of(store.storage));
  }
  row_bytes = std::max(row_bytes, size_of(DType::float32));  // As they are computed on.

  const auto fits = [&](int rows, int bytes) {
    const int held = rows * strips.count;
    return held * row_bytes <= bytes && held * instructions <= kMaxInstructions;
  };
  if (!fits(1, kMaxHeldBytes)) return {};
  const int most = std::min({length & -length, kMaxStripRows, kMaxStripBytes / widest});
  while (strips.chunks == 1 && strips.rows < most && fits(2 * strips.rows, kRoomyBytes))
    strips.rows *= 2;
  return strips;
}

}  // namespace serrate::detail::gpu
