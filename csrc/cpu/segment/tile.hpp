// A tile of the segment family, and the kernel calls that depend on its position in the batch.
//
// A tile is either a run of whole segments or consecutive rows of one long segment. Rows too wide
// for a tile are split into column tiles, and a tile is then one row of a column tile. So a tile is
// always contiguous in the batch's memory, and elementwise kernels need not know about segments.
//
// Calls that only reduce their inputs, or put them through combined loops, read them in place and
// need no scratch for rows, so their tiles may have any number of rows.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "cpu/interpreter/frame.hpp"
#include "cpu/segment/chains.hpp"
#include "cpu/segment/segmentation.hpp"
#include "cpu/segment/transposer.hpp"

namespace serrate::detail::cpu {

// The tile and chunk sizes for one row width. They fix the order of summation, so they must depend
// on nothing else.
struct SegmentTiling {
  explicit SegmentTiling(std::int64_t width);

  Range column_tile(std::int64_t index) const;

  std::int64_t width;
  std::int64_t column_tiles = 1;
  std::int64_t tile_columns;
  // A long segment is reduced into this many rows of accumulators, enough to fill several vectors:
  // row i goes to row i modulo `accumulator_rows`. Tiles and chunks are multiples of it.
  std::int64_t accumulator_rows = 1;
  std::int64_t tile_rows;  // Also the most segments in a tile.
  std::int64_t chunk_rows;
  // Up to this length, one call on the whole segment gives the same bits as the tiled path. That
  // exceeds a tile if there is one row of accumulators, since rows are then added in order either
  // way, and at width 1, where the kernel has the same accumulators internally.
  std::int64_t short_rows;
};

// The Program's plan, or an alternative that suits the operands.
const Plan& plan_for(const SegmentLaunch& launch);

// Whether a combined loop writes straight to an output, however large that is.
bool writes_output(const KernelCall& combined, std::int64_t width);

class SegmentTile {
 public:
  SegmentTile(const SegmentLaunch& launch, const SegmentTiling& tiling, const Plan& plan);

  Frame& frame() { return frame_; }
  Range columns() const { return columns_; }

  void set_columns(Range columns) { columns_ = columns; }
  // Covers whole segments.
  void set_segments(Range segments);
  // Covers some rows of a long segment, counted from its start.
  void set_rows(std::int64_t segment, Range positions);
  void run(const KernelCalls& calls);

  // Makes the following tiles carry their scan from one to the next through `state`. With
  // `products`, they also multiply their decays into it. set_segments resets this.
  void continue_scan(ScanState state, std::byte* products = nullptr);

  // The interface that Frame::run needs.
  std::int64_t elements(Level level) const { return rows_of(level) * columns_.size(); }
  std::byte* destination(const KernelCall& call) const;
  const std::byte* input(int slot) const { return launch_.inputs[slot].memory.address(); }
  void perform(const KernelCall& call, std::byte* scratch);

 private:
  std::int64_t rows_of(Level level) const { return level == Level::row ? rows_ : run_.count; }
  bool streams(const KernelCall& call) const;
  std::byte* output_address(int slot, const KernelCall& call) const;
  std::byte* pass_cache_address(const KernelCall& call) const;

  const std::byte* load(const KernelCall& call, std::byte* scratch);
  const std::byte* load_strided(const KernelCall& call, std::byte* scratch);
  const std::byte* gather(const KernelCall& call, std::byte* scratch);
  void read_ahead(int input, const std::byte* tile, int size);
  const std::byte* count(const KernelCall& call, std::byte* scratch) const;
  void broadcast_rows(const KernelCall& call, std::byte* scratch);
  void reduce(const KernelCall& call, std::byte* to);
  void accumulate(const KernelCall& call, std::byte* totals) const;
  std::int64_t prefetch_lead(const KernelCall& call, bool is_long) const;
  void run_combined(const KernelCall& call, std::byte* to);
  void sum_weighted(const KernelCall& call, std::byte* sums);
  void scan(const KernelCall& call, std::byte* to);
  void run_chain(const std::vector<Link>& links);
  ChainStep step_for(const Link& link);

  const Kernels& kernels_ = kernels();
  const SegmentLaunch& launch_;
  const SegmentTiling& tiling_;
  std::array<int, 2> factors_;
  bool first_is_cotangent_;
  std::int64_t pass_cache_elements_;
  Frame frame_;
  bool has_chains_;
  std::vector<Transposer> transposers_;
  std::map<const KernelCalls*, std::vector<Stage>> stages_;
  std::vector<ChainStep> chain_steps_;

  Range columns_;
  SegmentRun run_{};
  std::int64_t first_segment_ = 0;
  std::int64_t first_row_ = 0;
  std::int64_t first_position_ = 0;
  std::int64_t rows_ = 0;
  std::array<std::int64_t, 2> part_offsets_{};  // Makes part of a long segment look like a Run.
  std::int64_t equal_offsets_made_ = 0;         // For a launch with no segment table.
  ScanState scan_state_{};                      // Null for whole segments.
  std::byte* scan_products_ = nullptr;
};

}  // namespace serrate::detail::cpu
