// Fills the Transposer's buffer, a few columns at a time.
#include "cpu/segment/transposer.hpp"

#include <algorithm>
#include <cstdlib>

#include "cpu/runtime/isa.hpp"

namespace serrate::detail::cpu {
namespace {

constexpr std::int64_t kBufferBytes = Transposer::kScratchSlots * 8 * kTileElements;

// The columns that are read side by side.
constexpr std::int64_t kStreams = 16;

// The transpose works on square blocks of one vector a side, so a multiple of this leaves no
// remainder.
constexpr std::int64_t kSquareRows = 16;

}  // namespace

void copy_strided(std::byte* to, std::int64_t width, const SegmentLaunch& launch, int slot,
                  Range rows, Range columns) {
  const SegmentOperand& input = launch.inputs[slot];
  const RowStrides strides = input.strides.value_or(RowStrides{launch.width, 1});
  const int size = size_of(launch.program.inputs[slot]);
  const std::byte* const first = input.memory.address() + columns.begin * strides.column * size;
  for (std::int64_t row = rows.begin; row < rows.end;) {
    const std::int64_t run = row / input.runs.rows;
    const std::int64_t within = row % input.runs.rows;
    const std::int64_t count = std::min(input.runs.rows - within, rows.end - row);
    kernels().of_size[size].strided(to + (row - rows.begin) * width * size, {width, 1},
                                    first + (run * input.runs.stride + within * strides.row) * size,
                                    {strides.row, strides.column}, count, columns.size());
    row += count;
  }
}

bool Transposer::suits(const SegmentLaunch& launch, int slot) {
  const auto& strides = launch.inputs[slot].strides;
  if (launch.inputs[slot].is_gathered()) return false;
  return strides && launch.width > kStreams && std::abs(strides->column) > std::abs(strides->row);
}

Transposer::Transposer(const SegmentLaunch& launch, int slot, std::byte* buffer)
    : launch_(launch), slot_(slot), size_(size_of(launch.program.inputs[slot])), buffer_(buffer) {}

const std::byte* Transposer::read(Range rows, Range columns, std::int64_t earliest) {
  const std::int64_t row_bytes = columns.size() * size_;
  const bool same_columns = columns.begin == columns_.begin;
  if (!same_columns || rows.begin < rows_.begin || rows.end > rows_.end) {
    const std::int64_t capacity = (kBufferBytes / row_bytes) & -kSquareRows;
    const bool backwards = same_columns && rows.begin < rows_.begin;  // As a scan in reverse goes.
    const std::int64_t first = backwards ? std::max(earliest, rows.end - capacity) : rows.begin;
    rows_ = {first, std::min(first + capacity, launch_.total())};
    columns_ = columns;
    fill();
  }
  return buffer_ + (rows.begin - rows_.begin) * row_bytes;
}

void Transposer::fill() {
  for (std::int64_t column = columns_.begin; column < columns_.end; column += kStreams) {
    copy_strided(buffer_ + (column - columns_.begin) * size_, columns_.size(), launch_, slot_,
                 rows_, {column, std::min(column + kStreams, columns_.end)});
  }
}

}  // namespace serrate::detail::cpu
