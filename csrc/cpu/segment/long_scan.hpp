// Scans over segments that are longer than a tile. long_scan.cpp explains the algorithm.
#pragma once

#include <cstdint>

#include "cpu/runtime/pool.hpp"
#include "cpu/segment/tile.hpp"

namespace serrate::detail::cpu {

struct ScanJob {
  const SegmentLaunch& launch;
  const SegmentTiling& tiling;
  const Plan& plan;
  Pool& pool;
};

// Runs a Program that scans over a segment longer than a tile, for the tile's columns. The threads
// share the segment if there are several `parts`.
void scan_long_segment(const ScanJob& job, SegmentTile& tile, std::int64_t segment,
                       std::int64_t parts);

}  // namespace serrate::detail::cpu
