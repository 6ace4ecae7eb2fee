// A scan over a segment that is longer than a tile.
//
// Within a chunk, each tile hands its carry to the next. A segment of several chunks uses
// reduce-then-scan: the first pass finds each chunk's own totals, a short sequential scan turns
// those into carries, and the second pass scans each chunk from its carry. The chunks do not
// depend on the number of threads, so neither do the bits.
//
// A chunk's own total may overflow or underflow where the sequential scan does not. That chunk is
// then scanned again from its true carry.
#include "cpu/segment/long_scan.hpp"

#include <algorithm>
#include <bit>
#include <optional>

namespace serrate::detail::cpu {
namespace {

constexpr std::int64_t kChunkTiles = 128;
constexpr std::int64_t kMinChunkRows = 8192;  // Or wide rows take two passes for no gain.

class LongScan {
 public:
  LongScan(const ScanJob& job, SegmentTile& tile, std::int64_t segment)
      : job_(job),
        own_(tile),
        segment_(segment),
        length_(length_of(job.launch, segment)),
        chunk_rows_(std::max(kChunkTiles * job.tiling.tile_rows, kMinChunkRows)),
        chunks_(divide_up(length_, chunk_rows_)),
        pass_(job.plan.passes[0]),
        scan_(std::ranges::find(pass_.tile, Action::scan, &KernelCall::action)),
        states_(job.pool.allocate(2 * chunks_ * row_bytes())) {}

  void run(std::int64_t parts) {
    if (chunks_ > 1) find_starts(parts);
    for_chunks(chunks_, parts, [this](SegmentTile& tile, std::int64_t chunk) {
      tile.continue_scan({totals(chunk), chunk > 0});
      pass_over(tile, chunk, pass_.tile);
    });
    own_.set_segments({segment_, segment_ + 1});
    own_.run(job_.plan.before);
    own_.run(job_.plan.finish);
  }

 private:
  std::int64_t width() const { return own_.columns().size(); }
  // Padded to whole cache lines, to avoid false sharing.
  std::int64_t row_bytes() const { return divide_up(8 * width(), kLineBytes) * kLineBytes; }

  // The carry into a chunk. Until find_starts joins them, it covers only the previous chunk.
  std::byte* totals(std::int64_t chunk) const {
    return static_cast<std::byte*>(states_->data) + 2 * chunk * row_bytes();
  }
  // The product of the previous chunk's decays, or null.
  std::byte* products(std::int64_t chunk) const {
    return scan_->args[1] >= 0 ? totals(chunk) + row_bytes() : nullptr;
  }

  void find_starts(std::int64_t parts) {
    KernelCalls calls(pass_.tile.begin(), scan_ + 1);
    for (KernelCall& call : calls) call.output = -1;
    for_chunks(chunks_ - 1, parts, [&](SegmentTile& tile, std::int64_t chunk) {
      if (std::byte* ones = products(chunk + 1)) {
        kernels().of_size[8].fill(ones, std::bit_cast<std::uint64_t>(1.0), width());
      }
      tile.continue_scan({totals(chunk + 1), false}, products(chunk + 1));
      pass_over(tile, chunk, calls);
    });
    for (std::int64_t chunk = 2; chunk < chunks_; ++chunk) {
      if (scan_->scan->join(totals(chunk), totals(chunk - 1), products(chunk), width())) continue;
      kernels().copy(totals(chunk), totals(chunk - 1), row_bytes());
      for_chunks(1, 1, [&](SegmentTile& tile, std::int64_t /*first*/) {
        tile.continue_scan({totals(chunk), true});
        pass_over(tile, chunk - 1, calls);
      });
    }
  }

  template <class Visit>
  void for_chunks(std::int64_t count, std::int64_t parts, Visit visit) {
    const bool shared = parts > 1 && count > 1;
    share_tasks(shared ? count : 1, [&](Tasks& tasks) {
      std::optional<SegmentTile> helper;
      SegmentTile& tile = shared ? helper.emplace(job_.launch, job_.tiling, job_.plan) : own_;
      tile.set_columns(own_.columns());
      tile.set_segments({segment_, segment_ + 1});
      tile.run(job_.plan.before);
      tile.set_rows(segment_, {0, job_.tiling.tile_rows});
      tile.run(pass_.prepare);
      while (const auto task = tasks.take()) {
        const Range chunks = shared ? Range{*task, *task + 1} : Range{0, count};
        for (std::int64_t chunk = chunks.begin; chunk < chunks.end; ++chunk) visit(tile, chunk);
      }
    });
  }

  // Chunks and tiles are counted from the end at which the scan starts.
  void pass_over(SegmentTile& tile, std::int64_t chunk, const KernelCalls& calls) const {
    const std::int64_t end = std::min(length_, (chunk + 1) * chunk_rows_);
    for (std::int64_t done = chunk * chunk_rows_; done < end; done += job_.tiling.tile_rows) {
      const std::int64_t next = std::min(end, done + job_.tiling.tile_rows);
      const bool reverse = scan_->bits != 0;
      tile.set_rows(segment_, reverse ? Range{length_ - next, length_ - done} : Range{done, next});
      tile.run(calls);
    }
  }

  const ScanJob& job_;
  SegmentTile& own_;
  std::int64_t segment_;
  std::int64_t length_;
  std::int64_t chunk_rows_;
  std::int64_t chunks_;
  const LongPass& pass_;
  KernelCalls::const_iterator scan_;
  BufferPtr states_;
};

}  // namespace

void scan_long_segment(const ScanJob& job, SegmentTile& tile, std::int64_t segment,
                       std::int64_t parts) {
  LongScan(job, tile, segment).run(parts);
}

}  // namespace serrate::detail::cpu
