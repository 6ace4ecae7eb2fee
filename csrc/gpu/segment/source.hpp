// The source of the segment family's kernels for one Program.
#pragma once

#include <span>

#include "gpu/codegen/source.hpp"
#include "gpu/segment/geometry.hpp"
#include "gpu/segment/strips.hpp"
#include "program/launch.hpp"

namespace serrate::detail::gpu {

// Every pass but the last reduces, and the last may.
int reducing_passes(const Program& program);

enum SegmentKernel : std::uint8_t { kWholeSegments, kPassChunks, kMergeChunks };
// For a Program that scans. The first replaces, with the same arguments, kWholeSegments.
enum ScanKernel : std::uint8_t {
  kScanSegments,
  kReduceChunks,
  kScanAggregates,
  kScanChunks,
  kRescan
};
// Only the layout of `inputs` matters, not their memory.
Source segment_source(const Program& program, std::span<const SegmentOperand> inputs,
                      Geometry geometry, const Target& target = {});
// One kernel, for a target with warps.
Source dense_segment_source(const Program& program, std::span<const SegmentOperand> inputs,
                            Strips strips, const Target& target = {});

}  // namespace serrate::detail::gpu
