// The segment family: which tiles there are, and which thread runs each.
//
// Short segments, which fit in a tile, are processed in runs of neighbours. All passes over a run
// happen while it is in L1, so its rows are read from memory once.
//
// A long segment is cut into chunks, counted from its own start. In each pass every chunk gives a
// partial result, and the partials are merged pairwise. One thread does all that, unless the
// segment is so large a part of the batch that the others would wait for it. Such a huge segment is
// left to the end, when the threads share its chunks. The chunks and the merge are the same either
// way, so the result does not depend on the threads.
#include <algorithm>
#include <array>

#include "cpu/families.hpp"
#include "cpu/interpreter/combine.hpp"
#include "cpu/segment/long_scan.hpp"
#include "cpu/segment/tile.hpp"

namespace serrate::detail::cpu {
namespace {

// A segment costs about as much as this many rows, however short it is.
constexpr std::int64_t kRowsPerSegment = 4;

// How many rows of a column tile are read at once. The hardware prefetcher tracks only so many
// streams.
constexpr std::int64_t kColumnTileRows = 8;

// A run that several passes read in place has up to this many tiles' rows, and so stays in a cache.
constexpr std::int64_t kTilesInPlace = 4;

// How many times longer the chunks of an exact reduction are.
constexpr std::int64_t kExactChunks = 8;

// What the threads of one launch share.
struct Job {
  const SegmentLaunch& launch;
  const Plan& plan;
  Pool& pool;
  SegmentTiling tiling;
  bool in_place = runs_in_place(plan.whole);
  std::int64_t huge_length = INT64_MAX;  // Segments longer than this are huge.

  // Whether no row-level value needs a scratch slot, in which case a tile may have any number of
  // rows.
  bool runs_in_place(const KernelCalls& calls) const {
    return std::ranges::all_of(calls, [&](const KernelCall& call) {
      if (call.level != Level::row) return true;
      if (call.action == Action::load) {
        const SegmentOperand& input = launch.inputs[call.slot];
        return call.convert == nullptr && input.is_plain_rows() && !input.strides;
      }
      if (tiling.column_tiles > 1) return false;
      if (call.action == Action::store) {
        const auto source = std::ranges::find(calls, call.args[0], &KernelCall::value);
        return source != calls.end() && source->action == Action::combined &&
               writes_output(*source, launch.width);
      }
      if (call.action != Action::combined) return call.action == Action::load_cached;
      return !call.combination->keeps_results || call.cached || writes_output(call, launch.width);
    });
  }

  // Sums and extremes of narrow lanes are exact, so their chunks may be any size.
  bool is_exact() const {
    return in_place && plan.only_reduces && plan.widest < 4 && !plan.passes.empty() &&
           std::ranges::all_of(
               plan.whole,
               [](const KernelCall& call) {
                 return call.action != Action::reduce || call.narrow != nullptr;
               });
  }

  // Accumulators carry over between tiles, so any multiple of `accumulator_rows` gives the same
  // bits.
  std::int64_t tile_rows_in(const LongPass& pass) const {
    if (pass.prepare.empty() && runs_in_place(pass.tile)) {
      return tiling.column_tiles == 1 || is_exact() ? tiling.chunk_rows : kColumnTileRows;
    }
    const std::int64_t half = (tiling.tile_rows / 2) & -tiling.accumulator_rows;
    return pass.has_64_bit_rows && half > 0 ? half : tiling.tile_rows;
  }

  std::int64_t tasks_for(std::int64_t rows, std::int64_t columns) const {
    const std::int64_t calls = std::max(std::ssize(plan.whole), std::ssize(plan.separate));
    return task_count(rows * columns * calls / (is_exact() ? divide_up(4, plan.widest) : 1));
  }

  // The total cost of the segments before this one, in rows.
  std::int64_t cost_before(std::int64_t segment) const {
    return (plan.passes.empty() ? 0 : start_of(launch, segment)) + kRowsPerSegment * segment;
  }

  Range part(std::int64_t parts, std::int64_t index) const {
    return part_by_cost(launch, parts, index, [this](auto each) { return cost_before(each); });
  }
};

// A tree reduction in place: folds the second half of the rows into the first, until one is left.
void tree_reduce(const KernelCall& reduction, std::byte* data, std::int64_t rows,
                 std::int64_t width) {
  while (rows > 1) {
    const std::int64_t remaining = divide_up(rows, 2);
    reduction.reduce->accumulate(data, data + remaining * width * reduction.size, 1,
                                 (rows - remaining) * width, 0);
    rows = remaining;
  }
}

// One pass over one long segment, for the columns of a tile.
struct PassRun {
  const LongPass& pass;
  std::int64_t segment;
  std::int64_t length;
  std::int64_t chunks;
  std::byte* partials;  // For each reduction in turn, a row per chunk.
};

class Worker {
 public:
  explicit Worker(const Job& job) : job_(job), tile_(job.launch, job.tiling, job.plan) {}

  void set_column_tile(std::int64_t column_tile) {
    tile_.set_columns(job_.tiling.column_tile(column_tile));
  }

  // Skips huge segments, which run_huge_segments shares among the threads.
  void run_segments(Range segments) {
    for (std::int64_t first = segments.begin; first < segments.end;) {
      const std::int64_t end = end_of_run(first, segments.end);
      if (end > first) {
        tile_.set_segments({first, end});
        tile_.run(calls_for({first, end}));
      } else if (length_of(job_.launch, first) <= job_.huge_length) {
        run_long(first, 1);
      }
      first = std::max(end, first + 1);
    }
  }

  // Shares the chunks among the threads if there are several `parts`.
  void run_long(std::int64_t segment, std::int64_t parts) {
    if (job_.launch.program.scan >= 0) {
      return scan_long_segment({job_.launch, job_.tiling, job_.plan, job_.pool}, tile_, segment,
                               parts);
    }
    const std::int64_t length = length_of(job_.launch, segment);
    const std::int64_t chunks = divide_up(length, job_.tiling.chunk_rows);
    const auto run_once = [&](const KernelCalls& calls) {
      tile_.set_segments({segment, segment + 1});
      tile_.run(calls);
    };
    run_once(job_.plan.before);
    const bool caches = parts == 1 && length * width() <= job_.plan.pass_cache_elements;
    for (const LongPass& pass : caches ? job_.plan.caching_passes : job_.plan.passes) {
      const PassRun run{pass, segment, length, chunks, reserve_partials(pass, chunks)};
      if (parts == 1) {
        run_chunks(run, {0, chunks});
      } else {
        share_chunks(run, std::min(parts, chunks));
      }
      merge_partials(run);
      run_once(pass.after);
    }
    run_once(job_.plan.finish);
  }

 private:
  std::int64_t width() const { return tile_.columns().size(); }

  // At width 1 a combined loop gives each segment its own vectors, and short ones would leave those
  // half empty. That pays only if it stores nothing.
  const KernelCalls& calls_for(Range run) const {
    constexpr std::int64_t kLeastMeanLength = 48;
    const Plan& plan = job_.plan;
    if (plan.separate.empty() || job_.in_place || job_.launch.width > 1) return plan.whole;
    const std::int64_t rows = start_of(job_.launch, run.end) - start_of(job_.launch, run.begin);
    return rows >= kLeastMeanLength * run.size() ? plan.whole : plan.separate;
  }

  // The end of the longest run from `first` that fits in a tile.
  std::int64_t end_of_run(std::int64_t first, std::int64_t limit) const {
    const SegmentLaunch& launch = job_.launch;
    const std::int64_t tile_rows = job_.tiling.tile_rows;
    limit = std::min(limit, first + tile_rows);
    if (job_.plan.passes.empty()) return limit;
    if (job_.in_place && !job_.plan.only_reduces) return end_of_combined_run(first, limit);
    if (job_.in_place) {
      if (launch.max_length() <= job_.tiling.short_rows) return limit;
      std::int64_t end = first;
      while (end < limit && length_of(launch, end) <= job_.tiling.short_rows) ++end;
      return end;
    }
    if (launch.segments == nullptr) {
      return std::min(limit, first + tile_rows / std::max<std::int64_t>(launch.length, 1));
    }
    // Unlike a binary search, a scan reads the offsets in the order that memory is fastest in.
    const std::int64_t last_row = start_of(launch, first) + tile_rows;
    std::int64_t end = first;
    for (const std::int64_t stride : {8, 1}) {
      while (end + stride <= limit && start_of(launch, end + stride) <= last_row) end += stride;
    }
    return end;
  }

  std::int64_t end_of_combined_run(std::int64_t first, std::int64_t limit) const {
    const SegmentLaunch& launch = job_.launch;
    const SegmentTiling& tiling = job_.tiling;
    const std::int64_t longest = launch.width == 1 ? tiling.tile_rows : tiling.short_rows;
    const std::int64_t last_row = start_of(launch, first) + kTilesInPlace * tiling.tile_rows;
    constexpr std::int64_t kStride = 16;
    std::int64_t end = first;
    while (end < limit && start_of(launch, end) < last_row) {
      if (end + kStride <= limit &&
          start_of(launch, end + kStride) - start_of(launch, end) <= longest) {
        end += kStride;
        continue;
      }
      if (length_of(launch, end) > longest) break;
      ++end;
    }
    return end;
  }

  // The size of one chunk's partial result.
  std::int64_t partial_bytes(const KernelCall& result) const {
    return result.stateful != nullptr ? 16 * width() + 2 * kLineBytes : result.size * width();
  }

  // The size of all chunks' partial results, padded so that the next reduction's are aligned.
  std::int64_t partials_bytes(const KernelCall& result, std::int64_t chunks) const {
    return divide_up(chunks * partial_bytes(result), 8) * 8;
  }

  std::byte* reserve_partials(const LongPass& pass, std::int64_t chunks) {
    std::size_t bytes = 0;
    for (const LongReduction& each : pass.reductions) bytes += partials_bytes(each.result, chunks);
    if (bytes == 0) return nullptr;
    if (!partials_ || partials_->bytes < bytes) {
      partials_.reset();
      partials_ = job_.pool.allocate(bytes);
    }
    return static_cast<std::byte*>(partials_->data);
  }

  void run_chunks(const PassRun& run, Range chunks) {
    const SegmentTiling& tiling = job_.tiling;
    Frame& frame = tile_.frame();
    const std::int64_t tile_rows = job_.tile_rows_in(run.pass);
    tile_.set_rows(run.segment, {0, tile_rows});
    tile_.run(run.pass.prepare);
    const std::array<std::int64_t, 2> accumulator_offsets = {0, tiling.accumulator_rows};
    for (std::int64_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
      for (const auto& [result, totals] : run.pass.reductions) {
        if (result.stateful != nullptr) continue;
        kernels_.of_size[result.size].fill(frame.scratch(totals), result.reduce->identity,
                                           tiling.accumulator_rows * width());
      }
      const std::int64_t end = std::min(run.length, (chunk + 1) * tiling.chunk_rows);
      for (std::int64_t row = chunk * tiling.chunk_rows; row < end; row += tile_rows) {
        tile_.set_rows(run.segment, {row, std::min(end, row + tile_rows)});
        tile_.run(run.pass.tile);
      }
      std::byte* partials = run.partials;
      for (const auto& [result, totals] : run.pass.reductions) {
        std::byte* partial = partials + chunk * partial_bytes(result);
        if (result.stateful != nullptr) {
          kernels_.copy(partial, frame.scratch(totals), partial_bytes(result));
        } else {
          result.reduce->segments(partial, frame.scratch(totals), {accumulator_offsets.data(), 1},
                                  width());
        }
        partials += partials_bytes(result, run.chunks);
      }
    }
  }

  // The helpers read the segment's values from this worker, which waits for them.
  void share_chunks(const PassRun& run, std::int64_t parts) {
    share_tasks(parts, [&](Tasks& tasks) {
      Worker helper(job_);
      helper.tile_.set_columns(tile_.columns());
      for (const KernelCall& call : run.pass.prepare) {
        if (call.action != Action::broadcast_rows) continue;
        helper.tile_.frame().set_value(call.args[0], tile_.frame().value(call.args[0]));
      }
      for (const KernelCall& call : run.pass.tile) {
        if (call.action != Action::combined || call.args[1] < 0) continue;
        helper.tile_.frame().set_value(call.args[1], tile_.frame().value(call.args[1]));
      }
      while (const auto task = tasks.take()) {
        helper.run_chunks(run, part_of(run.chunks, parts, *task));
      }
    });
  }

  void merge_partials(const PassRun& run) {
    Frame& frame = tile_.frame();
    std::byte* partials = run.partials;
    for (const LongReduction& reduction : run.pass.reductions) {
      const KernelCall& result = reduction.result;
      if (result.stateful != nullptr) {
        result.stateful->merge(frame.scratch(result.scratch_offset), partials, run.chunks,
                               job_.tiling.chunk_rows, width(), partial_bytes(result));
      } else {
        tree_reduce(result, partials, run.chunks, width());
        kernels_.copy(frame.scratch(result.scratch_offset), partials, width() * result.size);
      }
      frame.set_value(result.value, frame.scratch(result.scratch_offset));
      partials += partials_bytes(result, run.chunks);
    }
  }

  const Kernels& kernels_ = kernels();
  const Job& job_;
  SegmentTile tile_;
  BufferPtr partials_;
};

void run_huge_segments(const Job& job) {
  Worker worker(job);
  for_segments_above(job.launch, job.huge_length, [&](std::int64_t segment) {
    const std::int64_t length = length_of(job.launch, segment);
    for (std::int64_t column_tile = 0; column_tile < job.tiling.column_tiles; ++column_tile) {
      worker.set_column_tile(column_tile);
      worker.run_long(segment, job.tasks_for(length, job.tiling.tile_columns));
    }
  });
}

}  // namespace

void run_segments(const SegmentLaunch& launch, Pool& pool) {
  Job job{launch, plan_for(launch), pool, SegmentTiling(launch.width)};
  if (job.is_exact()) {
    job.tiling.chunk_rows *= kExactChunks;
    if (job.tiling.column_tiles == 1) job.tiling.short_rows = job.tiling.chunk_rows;
  }
  const std::int64_t column_tiles = job.tiling.column_tiles;
  const std::int64_t cost = job.cost_before(launch.count);
  const std::int64_t wanted = job.tasks_for(cost, launch.width);
  if (wanted == 1) {
    Worker worker(job);
    for (std::int64_t column_tile = 0; column_tile < column_tiles; ++column_tile) {
      worker.set_column_tile(column_tile);
      worker.run_segments({0, launch.count});
    }
    return;
  }

  const std::int64_t parts = divide_up(wanted, column_tiles);
  if (!job.plan.passes.empty()) {
    job.huge_length = std::max(2 * cost / parts, job.tiling.chunk_rows);
  }
  const bool any_huge = launch.max_length() > job.huge_length;
  const bool all_huge = any_huge && (launch.segments == nullptr || launch.count == 1);
  if (!all_huge) {
    share_tasks(parts * column_tiles, [&](Tasks& tasks) {
      Worker worker(job);
      while (const auto task = tasks.take()) {
        worker.set_column_tile(*task % column_tiles);
        worker.run_segments(job.part(parts, *task / column_tiles));
      }
    });
  }
  if (any_huge) run_huge_segments(job);
}

}  // namespace serrate::detail::cpu
