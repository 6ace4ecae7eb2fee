// Sliding windows, by the method of van Herk, Gil and Werman.
//
// A segment is cut into blocks of `size` rows, so a window is a suffix of one block and a prefix of
// the next. Nothing is ever taken out of a total. Threads share a long block in chunks: a window is
// then a suffix of a chunk, some whole chunks, and a prefix of a chunk.
//
// Blocks of a few rows would not repay their loops, so such windows are each folded anew.
#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <type_traits>

#include "cpu/families.hpp"
#include "cpu/segment/segmentation.hpp"
#include "program/window.hpp"

namespace serrate::detail::cpu {
namespace {

constexpr std::int64_t kWindowChunkRows = 1 << 15;
constexpr std::int64_t kWindowTileColumns = 256;

// Rows of one block. Only a segment's last chunk has fewer than its `full` number.
struct WindowChunk {
  std::int64_t segment_start;
  std::int64_t block_start;
  Range rows;
  std::int64_t full;
};

// `kColumns` is the most that are taken at once. If it is 1, so is the width.
template <class T, RollingOp kOp, std::int64_t kColumns>
class Windows {
 public:
  Windows(const WindowLaunch& launch, Pool& pool)
      : launch_(launch),
        size_(std::min(launch.size, launch.max_length())),
        from_(reinterpret_cast<const T*>(launch.from.address())),
        to_(reinterpret_cast<T*>(launch.to.address())) {
    if (size_ <= kWindowChunkRows) return;
    const std::int64_t slots = 2 * divide_up(launch.total(), kWindowChunkRows);
    chunk_totals_ = pool.allocate(slots * width() * sizeof(Total));
  }

  void run() const {
    if (launch_.size == 2) return fold_each<2>();
    if (launch_.size == 3) return fold_each<3>();
    if (launch_.size == 4) return fold_each<4>();
    if (chunk_totals_) {
      for_chunks([this](const WindowChunk& chunk, Range columns) { keep_total(chunk, columns); });
    }
    for_chunks([this](const WindowChunk& chunk, Range columns) {
      if (chunk.block_start == chunk.segment_start) return write_windows<false>(chunk, columns);
      write_suffixes(chunk, columns);
      write_windows<true>(chunk, columns);
    });
  }

 private:
  static constexpr bool kIsFloat = std::is_floating_point_v<T>;
  static constexpr bool kAdds = kOp == RollingOp::sum || kOp == RollingOp::mean;
  using Total = std::conditional_t<kIsFloat && kAdds, double, T>;
  using Totals = std::array<Total, kColumns>;

  std::int64_t width() const { return kColumns == 1 ? 1 : launch_.width; }
  static std::int64_t count(Range columns) { return kColumns == 1 ? 1 : columns.size(); }
  std::int64_t at(std::int64_t row, Range columns) const { return row * width() + columns.begin; }

  static Total joined(Total a, Total b) {
    if constexpr (kAdds) return a + b;
    const Total extreme = (kOp == RollingOp::max ? a > b : a < b) ? a : b;
    return a != a ? a : extreme;  // NOLINT(misc-redundant-expression)
  }

  // Adding -0 leaves the sign of a zero alone.
  static void clear(Totals& totals, Range columns) {
    using Limits = std::numeric_limits<Total>;
    constexpr Total kHighest = kIsFloat ? Limits::infinity() : Limits::max();
    constexpr Total kLowest = kIsFloat ? -kHighest : Limits::min();
    constexpr Total kIdentity = kAdds ? -Total{0} : kOp == RollingOp::max ? kLowest : kHighest;
    std::fill_n(totals.begin(), count(columns), kIdentity);
  }

  static void take_in(Totals& totals, const auto* row, Range columns) {
    for (std::int64_t c = 0; c < count(columns); ++c) totals[c] = joined(totals[c], row[c]);
  }

  // The window of `rows` rows that ends at an element.
  [[gnu::always_inline]] T folded(std::int64_t element, int rows) const {
    Total total = from_[element - (rows - 1) * width()];
#pragma GCC unroll 4
    for (int back = rows - 2; back >= 0; --back) {
      total = joined(total, from_[element - back * width()]);
    }
    return static_cast<T>(kOp == RollingOp::mean ? total / rows : total);
  }

  // First as if there were one segment, and then again for the windows that a start cuts short.
  template <int kSize>
  void fold_rows(Range rows) const {
    constexpr int kBlock = 8;  // A fixed count and a local array let the compiler use vectors.
    std::int64_t element = std::max<std::int64_t>(rows.begin, kSize - 1) * width();
    const std::int64_t last = rows.end * width();
    for (; element + kBlock <= last; element += kBlock) {
      std::array<T, kBlock> block;
      for (int i = 0; i < kBlock; ++i) block[i] = folded(element + i, kSize);
      std::memcpy(to_ + element, block.data(), sizeof block);
    }
    for (; element < last; ++element) to_[element] = folded(element, kSize);
    for (std::int64_t segment = segment_of(rows.begin); start_of(launch_, segment) < rows.end;
         ++segment) {
      const std::int64_t start = start_of(launch_, segment);
      const std::int64_t end =
          std::min({start + kSize - 1, start_of(launch_, segment + 1), rows.end});
      for (std::int64_t row = std::max(start, rows.begin); row < end; ++row) {
        for (element = row * width(); element < (row + 1) * width(); ++element) {
          to_[element] = folded(element, static_cast<int>(row - start + 1));
        }
      }
    }
  }

  template <int kSize>
  void fold_each() const {
    const std::int64_t rows = launch_.total();
    const std::int64_t parts = std::min(task_count(kSize * rows * width()), rows);
    share_tasks(parts, [&](Tasks& tasks) {
      while (const auto task = tasks.take()) fold_rows<kSize>(part_of(rows, parts, *task));
    });
  }

  std::int64_t segment_of(std::int64_t row) const {
    return first_segment(launch_,
                         [&](std::int64_t each) { return start_of(launch_, each + 1) > row; });
  }

  // Each task takes the chunks that start in its range of rows.
  void for_chunks(auto visit) const {
    const std::int64_t tiles = divide_up(width(), kColumns);
    const std::int64_t tasks = task_count(4 * launch_.total() * width());
    const std::int64_t parts = divide_up(tasks, tiles);
    share_tasks(tasks > 1 ? parts * tiles : 1, [&](Tasks& queue) {
      while (const auto task = queue.take()) {
        const Range taken = tasks > 1 ? Range{*task % tiles, *task % tiles + 1} : Range{0, tiles};
        for (std::int64_t tile = taken.begin; tile < taken.end; ++tile) {
          const Range columns = {tile * kColumns, std::min(width(), (tile + 1) * kColumns)};
          visit_rows(part_of(launch_.total(), parts, *task / tiles), columns, visit);
        }
      }
    });
  }

  [[gnu::flatten]] void visit_rows(Range rows, Range columns, auto visit) const {
    const std::int64_t size = size_;
    std::int64_t segment = segment_of(rows.begin);
    for (; start_of(launch_, segment) < rows.end; ++segment) {
      const std::int64_t start = start_of(launch_, segment);
      const std::int64_t end = start_of(launch_, segment + 1);
      std::int64_t block = start < rows.begin ? rows.begin - (rows.begin - start) % size : start;
      for (std::int64_t row = block; row < std::min(end, rows.end);) {
        const std::int64_t full = std::min(kWindowChunkRows, block + size - row);
        if (row >= rows.begin)
          visit(WindowChunk{start, block, {row, std::min(end, row + full)}, full}, columns);
        row += full;
        if (row == block + size) block = row;
      }
    }
  }

  // A run of kWindowChunkRows rows has the start of at most one chunk that long, and of one that
  // ends its block.
  Total* total_of(std::int64_t row, std::int64_t rows, Range columns) const {
    const std::int64_t slot = 2 * (row / kWindowChunkRows) + (rows < kWindowChunkRows ? 1 : 0);
    return static_cast<Total*>(chunk_totals_->data) + at(slot, columns);
  }

  void keep_total(const WindowChunk& chunk, Range columns) const {
    if (chunk.rows.size() < chunk.full) return;
    Totals totals;
    clear(totals, columns);
    for (std::int64_t row = chunk.rows.begin; row < chunk.rows.end; ++row) {
      take_in(totals, from_ + at(row, columns), columns);
    }
    std::copy_n(totals.begin(), count(columns), total_of(chunk.rows.begin, chunk.full, columns));
  }

  // The chunks that lie whole in each of this one's windows.
  void take_in_chunks(Totals& totals, const WindowChunk& chunk, Range columns) const {
    std::int64_t row = std::max(chunk.segment_start, chunk.rows.begin + chunk.full - size_);
    while (row < chunk.rows.begin) {
      const std::int64_t end = row < chunk.block_start ? chunk.block_start : chunk.rows.begin;
      const std::int64_t rows = std::min(kWindowChunkRows, end - row);
      take_in(totals, total_of(row, rows, columns), columns);
      row += rows;
    }
  }

  // Leaves in each result the part of its window that lies in the chunk one block earlier.
  void write_suffixes(const WindowChunk& chunk, Range columns) const {
    Totals totals;
    clear(totals, columns);
    const std::int64_t back = size_ * width();
    for (std::int64_t row = chunk.rows.begin + chunk.full - 1; row >= chunk.rows.begin; --row) {
      // Past the segment's end, what goes to its last row is overwritten in time.
      T* to = to_ + at(std::min(row, chunk.rows.end - 1), columns);
      for (std::int64_t c = 0; c < count(columns); ++c) to[c] = static_cast<T>(totals[c]);
      take_in(totals, from_ + (at(row, columns) - back), columns);
    }
  }

  template <bool kHasSuffixes>
  void write_windows(const WindowChunk& chunk, Range columns) const {
    Totals totals;
    clear(totals, columns);
    if (chunk_totals_) take_in_chunks(totals, chunk, columns);
    const std::int64_t size = size_;
    for (std::int64_t row = chunk.rows.begin; row < chunk.rows.end; ++row) {
      take_in(totals, from_ + at(row, columns), columns);
      T* to = to_ + at(row, columns);
      const auto rows = static_cast<Total>(kHasSuffixes ? size : row - chunk.segment_start + 1);
      for (std::int64_t c = 0; c < count(columns); ++c) {
        const Total total = kHasSuffixes ? joined(to[c], totals[c]) : totals[c];
        to[c] = static_cast<T>(kOp == RollingOp::mean ? total / rows : total);
      }
    }
  }

  const WindowLaunch& launch_;
  std::int64_t size_;
  const T* from_;
  T* to_;
  BufferPtr chunk_totals_;  // Null if no block has several chunks.
};

template <class T, RollingOp kOp>
void run_windows_as(const WindowLaunch& launch, Pool& pool) {
  if (launch.width == 1) return Windows<T, kOp, 1>(launch, pool).run();
  Windows<T, kOp, kWindowTileColumns>(launch, pool).run();
}

template <class T>
void run_windows_of(const WindowLaunch& launch, Pool& pool) {
  if (launch.op == RollingOp::max) return run_windows_as<T, RollingOp::max>(launch, pool);
  if (launch.op == RollingOp::min) return run_windows_as<T, RollingOp::min>(launch, pool);
  if constexpr (std::is_floating_point_v<T>) {
    if (launch.op == RollingOp::mean) return run_windows_as<T, RollingOp::mean>(launch, pool);
    run_windows_as<T, RollingOp::sum>(launch, pool);
  } else {
    run_windows_as<std::uint64_t, RollingOp::sum>(launch, pool);  // Signed sums wrap alike.
  }
}

}  // namespace

void run_windows(const WindowLaunch& launch, Pool& pool) {
  switch (launch.dtype) {
    case DType::float32: return run_windows_of<float>(launch, pool);
    case DType::float64: return run_windows_of<double>(launch, pool);
    case DType::int64: return run_windows_of<std::int64_t>(launch, pool);
    default: return run_windows_of<std::uint64_t>(launch, pool);
  }
}

}  // namespace serrate::detail::cpu
