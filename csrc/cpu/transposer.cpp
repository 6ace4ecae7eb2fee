#include "cpu/transposer.hpp"

#include <algorithm>
#include <cstdlib>

#include "cpu/isa.hpp"

namespace serrate::detail::cpu {
namespace {

constexpr std::int64_t kRoomBytes = Transposer::kHomes * 8 * kTileElements;

// The columns that are read side by side.
constexpr std::int64_t kStreams = 16;

// Rows are transposed in squares of a vector a side, so a multiple of this leaves none over.
constexpr std::int64_t kSquareRows = 16;

}  // namespace

bool Transposer::suits(const SegmentLaunch& launch, int slot) {
  const auto& strides = launch.inputs[slot].strides;
  return strides && launch.width > kStreams && std::abs(strides->column) > std::abs(strides->row);
}

Transposer::Transposer(const SegmentLaunch& launch, int slot, std::byte* room)
    : launch_(launch), slot_(slot), size_(size_of(launch.program.inputs[slot])), room_(room) {}

const std::byte* Transposer::read(Range rows, Range columns, std::int64_t earliest) {
  const std::int64_t row_bytes = columns.size() * size_;
  const bool same_columns = columns.begin == columns_.begin;
  if (!same_columns || rows.begin < rows_.begin || rows.end > rows_.end) {
    const std::int64_t capacity = (kRoomBytes / row_bytes) & -kSquareRows;
    const bool backwards = same_columns && rows.begin < rows_.begin;  // As a scan in reverse goes.
    const std::int64_t first = backwards ? std::max(earliest, rows.end - capacity) : rows.begin;
    rows_ = {first, std::min(first + capacity, launch_.total())};
    columns_ = columns;
    fill();
  }
  return room_ + (rows.begin - rows_.begin) * row_bytes;
}

void Transposer::fill() {
  const SegmentOperand& input = launch_.inputs[slot_];
  const RowStrides strides = input.strides.value_or(RowStrides{});
  const std::int64_t width = columns_.size();
  for (std::int64_t done = 0; done < width; done += kStreams) {
    const std::int64_t offset =
        rows_.begin * strides.row + (columns_.begin + done) * strides.column;
    kernels().of_size[size_].strided(
        room_ + done * size_, {width, 1}, input.memory.address() + offset * size_,
        {strides.row, strides.column}, rows_.size(), std::min(kStreams, width - done));
  }
}

}  // namespace serrate::detail::cpu
