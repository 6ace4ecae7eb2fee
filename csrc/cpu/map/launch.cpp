// The map family: a Plan over strided, broadcast operands.
//
// A tile is a rectangle on two axes. Its columns run along the axis on which the first output is
// densest. Its rows run along the axis on which a transposed operand is contiguous, so that both
// use whole cache lines, or else along an axis that makes up for short columns. An operand whose
// part of the tile is contiguous is used where it lies, and any other is gathered or scattered.
#include <algorithm>
#include <cstdlib>

#include "cpu/families.hpp"
#include "cpu/interpreter/frame.hpp"
#include "cpu/runtime/threads.hpp"

namespace serrate::detail::cpu {
namespace {

constexpr int kMaxRank = 32;
constexpr int kNoAxis = -1;

// The width of a tile if an operand is transposed.
constexpr std::int64_t kTransposedColumns = 64;

// In a smaller tile, the interpreter's dispatch would dominate.
constexpr std::int64_t kSmallTile = 256;

// How a launch is cut into tiles.
class MapTiling {
 public:
  MapTiling(const MapLaunch& launch, std::int64_t tile_elements)
      : launch_(launch), tile_elements_(tile_elements) {
    const auto& strides = launch.outputs[0].strides;
    column_axis = rank() - 1;
    for (int axis = rank() - 2; axis >= 0; --axis) {
      if (std::abs(strides[axis]) < std::abs(strides[column_axis])) column_axis = axis;
    }
    columns = std::min(launch.shape[column_axis], tile_elements_);
    if (rank() > 1) choose_rows();
    for (int axis = 0; axis < rank(); ++axis) {
      elements *= launch.shape[axis];
      count *= tiles_along(axis);
    }
  }

  int rank() const { return static_cast<int>(launch_.shape.size()); }
  std::int64_t extent(int axis) const {
    return axis == column_axis ? columns : (axis == row_axis ? rows : 1);
  }
  std::int64_t tiles_along(int axis) const {
    const std::int64_t size = launch_.shape[axis];
    return size == extent(axis) ? 1 : divide_up(size, extent(axis));
  }

  int column_axis = 0;
  int row_axis = kNoAxis;
  std::int64_t columns = 1;
  std::int64_t rows = 1;
  std::int64_t count = 1;     // Of tiles.
  std::int64_t elements = 1;  // In all of them.

 private:
  int transposed_axis() const {
    for (const auto operands : {launch_.inputs, launch_.outputs}) {
      for (const MapOperand& operand : operands) {
        if (std::abs(operand.strides[column_axis]) <= 1) continue;
        const auto* unit =
            std::ranges::find(operand.strides, 1, [](auto each) { return std::abs(each); });
        if (unit != operand.strides.end()) return static_cast<int>(unit - operand.strides.begin());
      }
    }
    return kNoAxis;
  }

  // The innermost axis that gives a tile of at least kSmallTile elements, or else the longest.
  int filling_axis() const {
    int longest = kNoAxis;
    for (int axis = rank() - 1; axis >= 0; --axis) {
      if (axis == column_axis) continue;
      if (launch_.shape[axis] * columns >= kSmallTile) return axis;
      if (longest == kNoAxis || launch_.shape[axis] > launch_.shape[longest]) longest = axis;
    }
    return longest;
  }

  void choose_rows() {
    row_axis = transposed_axis();
    if (row_axis != kNoAxis && launch_.shape[row_axis] * columns >= kSmallTile) {
      const std::int64_t filling = tile_elements_ / launch_.shape[row_axis];
      columns = std::min(columns, std::max(kTransposedColumns, filling));
    } else {
      row_axis = filling_axis();
      // Long rows are better read in place, one at a time, than gathered.
      if (columns >= kSmallTile) return;
    }
    rows = std::min(launch_.shape[row_axis], tile_elements_ / columns);
  }

  const MapLaunch& launch_;
  std::int64_t tile_elements_;
};

// One thread's tile, which moves through the launch in row-major order.
class MapTile {
 public:
  MapTile(const MapLaunch& launch, const MapTiling& tiling, const Plan& plan)
      : launch_(launch), tiling_(tiling), plan_(plan), frame_(plan, launch.scalars, 1) {}

  void run(Range tiles) {
    move_to(tiles.begin);
    for (std::int64_t i = tiles.begin; i < tiles.end; ++i, advance()) {
      columns_ = size_along(tiling_.column_axis);
      rows_ = tiling_.row_axis == kNoAxis ? 1 : size_along(tiling_.row_axis);
      frame_.run(plan_.whole, *this);
    }
  }

  std::int64_t elements(Level /*level*/) const { return rows_ * columns_; }

  std::byte* destination(const KernelCall& call) const {
    const MapOperand& output = launch_.outputs[call.output];
    return contiguous(output) && !streams(call) ? corner(output, call.size) : nullptr;
  }

  const std::byte* input(int slot) const { return launch_.inputs[slot].memory.address(); }

  void perform(const KernelCall& call, std::byte* scratch) {
    if (call.action == Action::store) return store(call);
    frame_.set_value(call.value, load(call, scratch));
  }

 private:
  void move_to(std::int64_t tile) {
    for (int axis = tiling_.rank() - 1; axis >= 0; --axis) {
      index_[axis] = 0;
      if (tile == 0) continue;
      index_[axis] = tile % tiling_.tiles_along(axis) * tiling_.extent(axis);
      tile /= tiling_.tiles_along(axis);
    }
  }

  void advance() {
    for (int axis = tiling_.rank() - 1; axis >= 0; --axis) {
      index_[axis] += tiling_.extent(axis);
      if (index_[axis] < launch_.shape[axis]) return;
      index_[axis] = 0;
    }
  }

  std::int64_t size_along(int axis) const {
    return std::min(tiling_.extent(axis), launch_.shape[axis] - index_[axis]);
  }

  std::byte* corner(const MapOperand& operand, int size) const {
    std::int64_t offset = 0;
    for (int axis = 0; axis < tiling_.rank(); ++axis)
      offset += index_[axis] * operand.strides[axis];
    return operand.memory.address() + offset * size;
  }

  Strides strides(const MapOperand& operand) const {
    return {rows_ == 1 ? 0 : operand.strides[tiling_.row_axis],
            operand.strides[tiling_.column_axis]};
  }

  bool contiguous(const MapOperand& operand) const {
    const auto [row, column] = strides(operand);
    return column == 1 && (rows_ == 1 || row == columns_);
  }

  bool streams(const KernelCall& call) const {
    return tiling_.elements * call.size >= kStreamedBytes && !in_place_;
  }

  // An output that is also an input is in the cache already.
  bool writes_an_input() const {
    return std::ranges::any_of(launch_.outputs, [this](const MapOperand& output) {
      return std::ranges::any_of(launch_.inputs, [&output](const MapOperand& input) {
        return input.memory.address() == output.memory.address();
      });
    });
  }

  const std::byte* load(const KernelCall& call, std::byte* scratch) {
    const MapOperand& input = launch_.inputs[call.slot];
    const int size = size_of(launch_.program.inputs[call.slot]);
    const std::byte* from = corner(input, size);
    // One output could overwrite an input that another still needs.
    if (!contiguous(input) || (in_place_ && launch_.outputs.size() > 1)) {
      std::byte* gathered = call.convert != nullptr ? frame_.temporary(0) : scratch;
      kernels_.of_size[size].strided(gathered, {columns_, 1}, from, strides(input), rows_,
                                     columns_);
      from = gathered;
    } else if (tiling_.elements * size >= ReadAhead::kLargeBytes) {
      frame_.read_ahead().follow(call.slot, from, rows_ * columns_ * size);
    }
    if (call.convert == nullptr) return from;
    call.convert(scratch, from, rows_ * columns_);
    return scratch;
  }

  void store(const KernelCall& call) {
    const MapOperand& output = launch_.outputs[call.slot];
    std::byte* to = corner(output, call.size);
    const std::byte* from = frame_.value(call.args[0]);
    const Strides to_strides = strides(output);
    const std::int64_t row_bytes = columns_ * call.size;
    if (contiguous(output)) {
      frame_.write(to, from, rows_ * row_bytes, streams(call));
    } else if (to_strides.column == 1 && row_bytes % kLineBytes == 0) {
      for (std::int64_t row = 0; row < rows_; ++row) {
        frame_.write(to + row * to_strides.row * call.size, from + row * row_bytes, row_bytes,
                     streams(call));
      }
    } else {
      kernels_.of_size[call.size].strided(to, to_strides, from, {columns_, 1}, rows_, columns_);
    }
  }

  const Kernels& kernels_ = kernels();
  const MapLaunch& launch_;
  const MapTiling& tiling_;
  const Plan& plan_;
  const bool in_place_ = writes_an_input();
  Frame frame_;
  std::int64_t index_[kMaxRank];  // Of the tile's first element.
  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
};

}  // namespace

void run_map(const MapLaunch& launch) {
  const Plan& wide = plan_of(launch.program);
  const Plan& plan = wide.narrow ? *wide.narrow : wide;
  // Narrow lanes fit more elements in a tile, and in the same time.
  const int density = divide_up(4, plan.widest);
  const MapTiling tiling(launch, density * kTileElements);
  const std::int64_t parts =
      std::min(task_count(tiling.elements / density * std::ssize(plan.whole)), tiling.count);
  share_tasks(parts, [&](Tasks& tasks) {
    MapTile tile(launch, tiling, plan);
    while (const auto task = tasks.take()) tile.run(part_of(tiling.count, parts, *task));
  });
}

}  // namespace serrate::detail::cpu
