// Follows a GEMM's rows through their segments and chunks.
#include "cpu/matmul/reduction.hpp"

#include <algorithm>

#include "cpu/runtime/isa.hpp"

namespace serrate::detail::cpu {
namespace {

// Changing it changes the order of summation.
constexpr std::int64_t kChunkRows = 256;

}  // namespace

SegmentTotals::SegmentTotals(const MatmulLaunch& launch, Reducer reducer)
    : launch_(launch),
      offsets_(offsets_of(launch)),
      size_(size_of(compute_type(launch.dtype))),
      fold_(kernels()
                .reduce[static_cast<int>(reducer)][static_cast<int>(compute_type(launch.dtype))]) {
  if (launch.segments->max_length > kChunkRows) {
    partials_.resize(2 * divide_up(launch.rows, kChunkRows) * row_bytes());
  }
}

// In any kChunkRows rows, at most one long segment starts, and at most one later chunk.
std::byte* SegmentTotals::partial_totals(std::int64_t segment, std::int64_t first_row) {
  const std::int64_t slot = first_row / kChunkRows * 2 + (first_row == offsets_[segment] ? 1 : 0);
  return partials_.data() + slot * row_bytes();
}

Task SegmentTotals::in_whole_chunks(const GemmBatch& batch, Task task) const {
  for (BatchRow* end : {&task.begin, &task.end}) {
    const std::int64_t start =
        batch.cut() == Cut::rows || end->row == 0 ? 0 : offsets_[segment_of_row(launch_, end->row)];
    end->row -= (end->row - start) % kChunkRows;
  }
  return task;
}

void SegmentTotals::reset(std::byte* accumulators, std::int64_t count) const {
  kernels().of_size[size_].fill(accumulators, fold_.identity, count);
}

// Given several narrow rows, the kernel would pick an order by how many there are.
void SegmentTotals::fold(std::byte* accumulators, const std::byte* from, std::int64_t rows,
                         std::int64_t width) const {
  const std::int64_t at_once = width < kWideRow ? 1 : rows;
  for (std::int64_t row = 0; row < rows; row += at_once) {
    fold_.accumulate(accumulators, from + row * width * size_, at_once, width, width);
  }
}

void SegmentTotals::write(std::int64_t segment, const std::byte* totals, Range columns) const {
  const DType storage = launch_.epilogue.program->stores[0].storage;
  std::byte* to = launch_.epilogue.outputs[0].address() +
                  (segment * launch_.columns + columns.begin) * size_of(storage);
  if (!is_half(storage)) return kernels().copy(to, totals, columns.size() * size_);
  kernels().convert[static_cast<int>(DType::float32)][static_cast<int>(storage)](to, totals,
                                                                                 columns.size());
}

void SegmentTotals::add(std::byte* accumulators, const std::byte* tile, Range rows, Range columns) {
  const std::int64_t width = columns.size();
  accumulators += columns.begin * size_;
  std::int64_t segment = segment_of_row(launch_, rows.begin);
  for (std::int64_t row = rows.begin; row < rows.end;) {
    while (offsets_[segment + 1] == row) ++segment;
    const Range whole = {offsets_[segment], offsets_[segment + 1]};
    const std::int64_t first = row - (row - whole.begin) % kChunkRows;
    const Range chunk = {first, std::min(first + kChunkRows, whole.end)};
    const std::int64_t end = std::min(chunk.end, rows.end);
    if (row == chunk.begin) reset(accumulators, width);
    fold(accumulators, tile + (row - rows.begin) * width * size_, end - row, width);
    row = end;
    if (row < chunk.end) return;
    if (whole.size() <= kChunkRows) {
      write(segment, accumulators, columns);
    } else {
      kernels().copy(partial_totals(segment, first) + columns.begin * size_, accumulators,
                     width * size_);
    }
  }
}

void SegmentTotals::finish() {
  std::vector<std::byte> totals(row_bytes());
  for (std::int64_t segment = 0; segment < launch_.count(); ++segment) {
    const Range whole = {offsets_[segment], offsets_[segment + 1]};
    if (whole.size() > 0 && whole.size() <= kChunkRows) continue;
    reset(totals.data(), launch_.columns);
    for (std::int64_t first = whole.begin; first < whole.end; first += kChunkRows) {
      fold(totals.data(), partial_totals(segment, first), 1, launch_.columns);
    }
    write(segment, totals.data(), {0, launch_.columns});
  }
}

}  // namespace serrate::detail::cpu
