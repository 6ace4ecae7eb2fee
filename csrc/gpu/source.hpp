// The source of each kernel family, complete but for the engine's dialect header.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "program/launch.hpp"

namespace serrate::detail::gpu {

// Kernels that compile together. A launch names one by its index in `kernels`.
struct Source {
  std::string text;
  std::vector<const char*> kernels;
};

// The elements in 16 bytes of the Program's widest operand, which make a map kernel's pack.
int vector_elements(const Program& program);

Source map_source(const Program& program);

// How the segment family lays threads over rows (see kernels/teams.h). Widths with the same
// geometry share their kernels.
struct Geometry {
  Geometry(const Program& program, std::int64_t width);

  int columns;  // In a pack.
  int lanes;    // The packs in a slab.
  int depth;    // The rows that a team takes at once.
  int threads;  // In a block.

  int block_teams() const { return threads / (lanes * depth); }
};

// Every pass but the last reduces, and the last may.
int reducing_passes(const Program& program);

enum SegmentKernel : std::uint8_t { kWholeSegments, kSweepChunks, kMergeChunks };
// Only the layout of `inputs` matters, not their memory.
Source segment_source(const Program& program, std::span<const SegmentOperand> inputs,
                      Geometry geometry);

enum MoveKernel : std::uint8_t { kPack, kUnpack };
Source move_source(int unit_bytes);

enum LengthKernel : std::uint8_t { kMeasureLengths, kWriteOffsets, kBuildSchedule };
Source length_source();

}  // namespace serrate::detail::gpu
