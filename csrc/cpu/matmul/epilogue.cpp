// Cuts a block of sums into the interpreter's tiles, and loads and stores their operands.
#include "cpu/matmul/epilogue.hpp"

#include <algorithm>

namespace serrate::detail::cpu {

EpilogueTile::EpilogueTile(const MatmulLaunch& launch, SegmentTotals* totals)
    : launch_(launch),
      plan_(plan_of(*launch.epilogue.program)),
      frame_(plan_, launch.epilogue.scalars, 1),
      result_elements_((launch.cut == Cut::rows ? 1 : launch.count()) * launch.rows *
                       launch.columns),
      totals_(totals) {
  if (totals == nullptr) return;
  // The plan ends with its one store, which for a half type follows a conversion.
  const auto end =
      plan_.whole.end() - (is_half(launch.epilogue.program->stores[0].storage) ? 2 : 1);
  unrounded_.assign(plan_.whole.begin(), end);
  reduced_ = end->args[0];
  accumulators_.resize(totals->row_bytes());
}

void EpilogueTile::consume(const GemmProblem& block, OutputMatrix sums) {
  const Matrix all = {sums.data, {sums.stride, 1}};
  const int size = size_of(compute_type(launch_.dtype));
  matrix_ = block.place.matrix;
  for (std::int64_t column = 0; column < block.columns; column += kTileElements) {
    column_ = block.place.column + column;
    columns_ = std::min(kTileElements, block.columns - column);
    const std::int64_t height = kTileElements / columns_;
    for (std::int64_t row = 0; row < block.rows; row += height) {
      row_ = block.place.row + row;
      rows_ = std::min(height, block.rows - row);
      sums_ = from(all, row, column, size);
      frame_.run(totals_ != nullptr ? unrounded_ : plan_.whole, *this);
      if (totals_ == nullptr) continue;
      totals_->add(accumulators_.data(), frame_.value(reduced_), {row_, row_ + rows_},
                   {column_, column_ + columns_});
    }
  }
}

std::byte* EpilogueTile::corner_of_output(int slot, int size) const {
  return launch_.epilogue.outputs[slot].address() +
         ((matrix_ * launch_.rows + row_) * launch_.columns + column_) * size;
}

std::byte* EpilogueTile::destination(const KernelCall& call) const {
  const bool contiguous = rows_ == 1 || columns_ == launch_.columns;
  if (totals_ != nullptr || !contiguous || streams(call.size)) return nullptr;
  return corner_of_output(call.output, call.size);
}

void EpilogueTile::perform(const KernelCall& call, std::byte* scratch) {
  if (call.action == Action::store) return store(call);
  frame_.set_value(call.value, load(call, scratch));
}

const std::byte* EpilogueTile::load(const KernelCall& call, std::byte* scratch) {
  const MatmulOperand& input = launch_.epilogue.inputs[call.slot];
  const int size = size_of(launch_.epilogue.program->inputs[call.slot]);
  const bool is_product = call.slot == launch_.epilogue.product;
  std::byte* gathered = call.convert != nullptr ? frame_.temporary(0) : scratch;
  const std::byte* elements = gathered;
  if (!is_product && launch_.cut == Cut::rows && input.batch_strides[1] != 0) {
    copy_by_segment(gathered, input, size);
  } else {
    const Matrix tile =
        is_product ? sums_ : from(matrix_at(launch_, input, matrix_, size), row_, column_, size);
    if (tile.strides.column == 1 && (rows_ == 1 || tile.strides.row == columns_)) {
      elements = tile.data;
    } else {
      kernels_.of_size[size].strided(gathered, {columns_, 1}, tile.data, tile.strides, rows_,
                                     columns_);
    }
  }
  if (call.convert == nullptr) return elements;
  call.convert(scratch, elements, rows_ * columns_);
  return scratch;
}

// A tile may span several segments.
void EpilogueTile::copy_by_segment(std::byte* to, const MatmulOperand& input, int size) const {
  const std::int64_t* offsets = offsets_of(launch_);
  std::int64_t segment = segment_of_row(launch_, row_);
  for (std::int64_t row = row_; row < row_ + rows_; ++segment) {
    const std::int64_t end = std::min(offsets[segment + 1], row_ + rows_);
    if (end == row) continue;
    const Matrix part = from(matrix_at(launch_, input, segment, size), row, column_, size);
    kernels_.of_size[size].strided(to + (row - row_) * columns_ * size, {columns_, 1}, part.data,
                                   part.strides, end - row, columns_);
    row = end;
  }
}

void EpilogueTile::store(const KernelCall& call) {
  const std::byte* values = frame_.value(call.args[0]);
  std::byte* to = corner_of_output(call.slot, call.size);
  const std::int64_t row_bytes = columns_ * call.size;
  if (rows_ == 1 || columns_ == launch_.columns) {
    return frame_.write(to, values, rows_ * row_bytes, streams(call.size));
  }
  const std::int64_t pitch = launch_.columns * call.size;
  const bool whole_lines = row_bytes % kLineBytes == 0 && pitch % kLineBytes == 0;
  for (std::int64_t row = 0; row < rows_; ++row) {
    frame_.write(to + row * pitch, values + row * row_bytes, row_bytes,
                 whole_lines && streams(call.size));
  }
}

}  // namespace serrate::detail::cpu
