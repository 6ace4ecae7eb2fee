// The source of each kernel family, complete but for the engine's dialect header.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "gpu/codegen/target.hpp"
#include "program/launch.hpp"

namespace serrate::detail::gpu {

// Kernels that compile together. A launch names one by its index in `kernels`.
struct Source {
  std::string text;
  std::vector<const char*> kernels;
  Target target;  // As it was given, but with exactly the threads in these kernels' blocks.
};

// The elements in 16 bytes of the Program's widest operand, which make a map kernel's pack.
int vector_elements(const Program& program);

// Whether a map kernel has room for its MapLayout among its parameters.
bool layout_fits(const Program& program, const Target& target);

Source map_source(const Program& program, const Target& target = {});

// How the segment family lays threads over rows (see kernels/batch.h). Widths with the same
// geometry share their kernels.
struct Geometry {
  Geometry(const Program& program, std::int64_t width);

  int columns;      // In a pack.
  bool one_pack;    // Whether that is a whole row.
  int lanes;        // The packs in a slab.
  int depth;        // The rows that a team takes at once.
  int strands = 1;  // That each thread takes in turn.
  int threads;      // In a block.

  // With teams that the target has room for. Sums keep one order on all targets without warps.
  Geometry fitted(const Program& program, const Target& target) const;

  int block_teams() const { return threads / (lanes * depth); }
};

// An upper bound on the size of the kernels' Totals or Link, for each column.
std::int64_t totals_bytes(const Program& program);

// Every pass but the last reduces, and the last may.
int reducing_passes(const Program& program);

enum SegmentKernel : std::uint8_t { kWholeSegments, kSweepChunks, kMergeChunks };
// For a Program that scans. The first takes the place, and the arguments, of kWholeSegments.
enum ScanKernel : std::uint8_t { kScanSegments, kLinkChunks, kScanLinks, kScanChunks, kRescan };
// Only the layout of `inputs` matters, not their memory.
Source segment_source(const Program& program, std::span<const SegmentOperand> inputs,
                      Geometry geometry, const Target& target = {});

enum MoveKernel : std::uint8_t { kPack, kUnpack, kScatter };
Source move_source(int unit_bytes, const Target& target = {});

enum SortKernel : std::uint8_t { kSortSegments, kCountChunks, kDealChunks, kMeasureGroups };
// In the digit that one pass sorts by. Without warps, every thread needs counts of its own.
int digit_bits(const Target& target);
Source sort_source(int key_bytes, const Target& target = {});

enum LengthKernel : std::uint8_t { kMeasureLengths, kWriteOffsets, kBuildSchedule, kClearSchedule };
Source length_source(const Target& target = {});

enum TableKernel : std::uint8_t { kSmallTable, kWidenLengths, kCheckTable, kCompareTables, kSpoil };
Source table_source(const Target& target = {});

}  // namespace serrate::detail::gpu
