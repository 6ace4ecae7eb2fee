// A tile of the segment family, and the steps that depend on where it lies.
//
// A tile is either a run of whole segments or consecutive rows of one long segment. Rows too wide
// for a tile are cut into slabs of columns, and a tile is then one row of a slab. So a tile is
// contiguous in a batch's memory, and elementwise steps need not know about segments.
//
// A Program that only reduces its inputs where they lie puts no row in a home. Its tiles may have
// any number of rows, also in a slab.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "cpu/interpreter/frame.hpp"
#include "cpu/map/transposer.hpp"
#include "cpu/segment/segmentation.hpp"

namespace serrate::detail::cpu {

// How rows of one width are cut up. The order of sums follows from it, so it depends on nothing
// else.
struct Geometry {
  explicit Geometry(std::int64_t width);

  Range slab(std::int64_t index) const;

  std::int64_t width;
  std::int64_t slabs = 1;
  std::int64_t slab_width;
  // A long segment has a running total for each element of a stripe: enough rows to fill several
  // vectors. Tiles and chunks are whole stripes.
  std::int64_t stripe_rows = 1;
  std::int64_t tile_rows;  // Also the most segments in a tile.
  std::int64_t chunk_rows;
  // Up to this length, reducing a segment whole gives the bits that its place in a tile would. That
  // goes beyond a tile where a stripe is one row, since rows are then combined in turn either way,
  // and at width 1, where the kernel keeps a stripe of its own.
  std::int64_t short_rows;
};

// The Program's plan, or its weighted one if the launch suits that.
const Plan& plan_for(const SegmentLaunch& launch);

class SegmentTile {
 public:
  SegmentTile(const SegmentLaunch& launch, const Geometry& geometry, const Plan& plan);

  Frame& frame() { return frame_; }
  Range columns() const { return columns_; }

  void set_columns(Range columns) { columns_ = columns; }
  // Covers whole segments.
  void set_segments(Range segments);
  // Covers some rows of a long segment, counted from its start.
  void set_rows(std::int64_t segment, Range positions);
  void run(const Steps& steps);

  // Makes the scans of the tiles that follow go on from one another, in `state`. With `products`,
  // they multiply their decays into those too. Whole segments start afresh.
  void continue_scan(ScanState state, std::byte* products = nullptr);

  // What Frame::run asks for.
  std::int64_t elements(Level level) const { return rows_of(level) * columns_.size(); }
  std::byte* destination(const Step& step) const;
  const std::byte* input(int slot) const { return launch_.inputs[slot].memory.address(); }
  void perform(const Step& step, std::byte* home);

 private:
  std::int64_t rows_of(Level level) const { return level == Level::row ? rows_ : run_.count; }
  bool streams(const Step& step) const;
  std::byte* place_in_output(int slot, const Step& step) const;
  std::byte* place_of_kept(const Step& step) const;

  const std::byte* load(const Step& step, std::byte* home);
  const std::byte* load_strided(const Step& step, std::byte* home);
  const std::byte* gather(const Step& step, std::byte* home);
  void read_ahead(int input, const std::byte* tile, int size);
  const std::byte* count(const Step& step, std::byte* home) const;
  void spread(const Step& step, std::byte* home);
  void reduce(const Step& step, std::byte* to);
  void accumulate(const Step& step, std::byte* totals) const;
  void sum_weighted(const Step& step, std::byte* sums);
  void scan(const Step& step, std::byte* to);

  const Kernels& kernels_ = kernels();
  const SegmentLaunch& launch_;
  const Geometry& geometry_;
  std::array<int, 2> factors_;
  bool first_is_cotangent_;
  std::int64_t kept_elements_;
  Frame frame_;
  std::vector<Transposer> transposers_;

  Range columns_;
  Run run_{};
  std::int64_t first_segment_ = 0;
  std::int64_t first_row_ = 0;
  std::int64_t first_position_ = 0;
  std::int64_t rows_ = 0;
  std::array<std::int64_t, 2> part_offsets_{};  // Makes part of a long segment look like a Run.
  std::int64_t equal_offsets_made_ = 0;         // For a launch with no table of them.
  ScanState scan_state_{};                      // Null for whole segments.
  std::byte* scan_products_ = nullptr;
};

}  // namespace serrate::detail::cpu
