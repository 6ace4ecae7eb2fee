// What each kernel family is given to run. The caller has checked everything: an engine never
// sees an operand that is too small, or on another device.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include "core/buffer.hpp"
#include "core/segment_table.hpp"
#include "core/small_vector.hpp"
#include "program/program.hpp"

namespace serrate {
enum class Ties : std::uint8_t;
}

namespace serrate::detail {

// The map family: an elementwise Program over strided, broadcast operands.

struct MapOperand {
  Memory memory;                         // The element at index (0, ..., 0).
  SmallVector<std::int64_t, 4> strides;  // In elements. An input's may be 0; any may be negative.
};

// Axes of size 1 are gone and neighbours are merged where every operand allows it, so contiguous
// operands make rank 1. An output overlaps an input only if both have the same elements at the same
// addresses. The input of a lookup is read by offset, and has strides of 0 here.
struct MapLaunch {
  const Program& program;
  std::span<const std::int64_t> shape;  // Rank 1 to 32, with at least one element.
  std::span<const MapOperand> inputs;
  std::span<const MapOperand> outputs;
  std::span<const std::uint64_t> scalars;  // Values of their compute type, in the low bytes.
};

// The segment family: a Program of passes over `count` segments of rows of `width` columns.

// What picks an operand's row.
enum class Along : std::uint8_t {
  nothing,   // It has one row.
  segment,   // The segment's index.
  position,  // The row's index within its segment. Only when all lengths are equal.
  row,       // The row's index in the batch.
};

// The widest rows that heads may divide.
inline constexpr std::int64_t kMaxHeadedWidth = 2048;

// In elements. Either may be 0 or negative.
struct RowStrides {
  std::int64_t row;
  std::int64_t column;
};

// Each has `rows` rows, and starts `stride` elements after the one before.
struct RowRuns {
  std::int64_t rows = std::numeric_limits<std::int64_t>::max();
  std::int64_t stride = 0;
};

// A matrix of `width` columns, or else of one for each head, which applies to all the head's
// columns. A segment-level load is along `nothing` or `segment`. Of a lookup's input only the
// memory counts.
struct SegmentOperand {
  Memory memory;
  Along along = Along::row;
  bool has_columns = true;  // Always true when the width is 1.
  // More than 1 only along `row`, and if the largest power of two up to 8 that divides the width
  // divides a head's too.
  std::int64_t heads = 1;

  // With contiguous int64 ids, the matrix is a table of `table_rows`, and has all the columns.
  // Along `row`, row i is the table's row ids[i]. Along `position`, the rows of segment i start at
  // the table's row ids[i] * length. An id is inside the table, or else negative, which gives
  // zeros. In floats kBadId gives NaN.
  Memory ids;
  std::int64_t table_rows = 0;

  // Without these it is contiguous. They count as an operand. Plain rows can have them, and so can
  // a table: what an id selects then starts at id * row, and its elements lie `column` apart.
  std::optional<RowStrides> strides;
  // On the CPU, plain rows with strides may come in runs, as those of x[:, :-1] do.
  RowRuns runs = {};

  bool is_gathered() const { return ids.buffer != nullptr; }
  bool changes_by_row() const { return along == Along::row || along == Along::position; }
  bool is_plain_rows() const { return along == Along::row && has_columns && !is_gathered(); }
};

// `count` segments: those of a table, or without one each of `length` rows.
struct Segmentation {
  const SegmentTable* segments;
  std::int64_t count;
  std::int64_t length;

  std::int64_t total() const { return segments != nullptr ? segments->total : count * length; }
  // On a GPU it may be only a bound.
  std::int64_t max_length() const {
    return segments != nullptr ? segments->length_bound() : length;
  }
};

// There is at least one segment and one column, but there may be no rows. Outputs are contiguous
// and overlap nothing: (rows, width) for a row-level store, and (count, width) for the others.
//
// The order in which a reduction or a scan combines rows may depend only on the compute type, the
// width, the segment's length and the rows' positions in it. It does not depend on addresses, on
// other segments or on the number of threads.
struct SegmentLaunch : Segmentation {
  const Program& program;
  std::int64_t width;
  std::span<const SegmentOperand> inputs;
  std::span<const Memory> outputs;
  std::span<const std::uint64_t> scalars;
};

// The mask family: the indices at which a mask is true.

// The mask is `size` contiguous bytes, at least one, which are true unless they are 0. A first
// launch writes the int64 `counts` of its parts. A second reads them, and writes the `total` int64
// indices.
struct MaskLaunch {
  Memory mask;
  std::int64_t size = 0;
  Memory counts = {};
  Memory indices = {};
  std::int64_t total = 0;

  bool only_counts() const { return indices.buffer == nullptr; }
  // A multiple of 4096, which gives at most 2048 parts.
  std::int64_t part_size() const { return 4096 * (size / (std::int64_t{4096} * 2048) + 1); }
  std::int64_t parts() const { return (size - 1) / part_size() + 1; }
};

// The move family: copies of runs of rows, bit for bit.

enum class Direction : std::uint8_t { pack, unpack };

// Copies between contiguous `flat` (total, width) and `padded` (count, padded_length, width). The
// destination has at least one element. Packing keeps the first `padded_length` rows of a longer
// segment and writes `fill` everywhere else; unpacking never meets a longer segment.
struct MoveLaunch {
  Direction direction;
  const SegmentTable& segments;
  Memory flat;
  Memory padded;
  std::int64_t padded_length;
  std::int64_t width;
  int element_size;    // 1, 2, 4 or 8 bytes.
  bool pad_left;       // Whether the padding comes before a segment's rows.
  std::uint64_t fill;  // One element, in the low bytes.
};

// An axis of a scatter, with its strides in elements. Either may be negative, and the source's 0.
struct ScatterAxis {
  std::int64_t size;
  std::int64_t to_stride;
  std::int64_t from_stride = 0;
};

// The last varies fastest.
using ScatterAxes = SmallVector<ScatterAxis, 2>;

enum class ScatterIds : std::uint8_t {
  distinct,   // int64. No two name one row.
  repeating,  // int64. Of those that name one row, the last counts.
  unchecked,  // The same, but a user's, which it checks as Kind::check does. Only on a GPU.
  mask,       // A bool for each row of the destination, which is named by its own index if true.
};

// Copies row i of `from` to row ids[i] of `to`, unless that id is negative, and touches nothing
// else. The ids are contiguous and inside `to`, which overlaps neither them nor `from`. There is at
// least one id, and one element in a row.
struct ScatterLaunch {
  Memory to;
  Memory ids;
  ScatterIds kind;
  std::int64_t count;  // Of ids.
  int element_size;    // 1, 2, 4 or 8 bytes.

  Memory from;                   // If it is null, every element is `fill`.
  std::int64_t from_stride = 0;  // From one row to the next.
  std::uint64_t fill = 0;        // One element, in the low bytes.

  ScatterAxes picked;  // At least one. An id counts along them in row-major order.
  // The axes of a row: those whose elements lie further apart in `to` than rows do, and the rest.
  ScatterAxes outer;
  ScatterAxes inner;

  // Whether a fault, its own or an earlier one of this thread, is thrown with nothing written.
  bool raises_faults = false;
};

constexpr std::int64_t element_count(std::span<const ScatterAxis> axes) {
  std::int64_t count = 1;
  for (const ScatterAxis& axis : axes) count *= axis.size;
  return count;
}

// The sort family: the stable order of each segment's keys.

inline constexpr std::int64_t kMaxSortedRows = 0xffffffff;  // In a segment.

// There is at least one key, and all are contiguous. NaN counts as the largest, and -0 as 0.
struct SortLaunch : Segmentation {
  DType dtype;  // A compute type.
  bool descending;
  Memory keys;
  Memory
      order;  // For each row, as an int64, the position in its segment of the key that goes there.

  // With `group_sizes`, there is one ascending segment of unsigned keys, which are below `groups`
  // or else have every bit set that `bits` counts. It gets the int64 count of each key below
  // `groups`.
  Memory group_sizes = {};
  std::int64_t groups = 0;

  // In place of `order`: it gets the keys in that order, with their own bits.
  Memory sorted_keys = {};

  // Only the CPU has the rest, where a sort is so cheap that further passes would cost more.
  //
  // With `sorted_keys`: the first of each run of equal keys is all that is kept, with no gaps
  // between segments, and this gets each segment's int64 count. NaN equals nothing.
  Memory distinct_counts = {};
  // In place of `order`: it gets each key's rank, as an int64 or for Ties::average a float64.
  Memory ranks = {};
  Ties ties = {};

  // How many of a key's low bits tell it from the others.
  int bits() const {
    if (group_sizes.buffer == nullptr) return 8 * size_of(dtype);
    return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(groups)));
  }
};

// The matmul family: out = a b, as a batched GEMM or a grouped GEMM with a problem per segment.
// `rows`, `columns` and `depth` are BLAS's M, N and K.

// Strides are in elements, and any may be 0 or negative.
struct MatmulOperand {
  Memory memory;  // The first element of the first matrix.
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  std::array<std::int64_t, 2> batch_strides = {};
};

// Which dimension of a grouped GEMM the segments split. With a cut, the batch is {1,
// segments->count}.
enum class Cut : std::uint8_t {
  nothing,  // `out` is (batch[0], batch[1], rows, columns).
  rows,     // Each segment's rows of the one `a` meet its own `b`. `out` is (rows, columns).
  depth,    // Each segment takes its own columns of the one `a`, and rows of the one `b`. `out` is
            // (count, rows, columns), with zeros for an empty segment.
};

// An elementwise Program that runs on a float GEMM's accumulators, so that the product itself need
// not be stored. It has no lookup or check.
struct Epilogue {
  const Program* program = nullptr;
  // The input that is the product. Its dtype is the compute type, and it is not rounded first.
  int product = 0;
  // By slot, with one unused for `product`. Each is a matrix of the result's shape, which a stride
  // of 0 broadcasts. With Cut::rows its rows are those of the whole batch, and batch_strides[1]
  // goes with the segment.
  std::span<const MatmulOperand> inputs;
  std::span<const Memory> outputs;  // One for each store, laid out as `out` would be.
  std::span<const std::uint64_t> scalars;

  // sum, max or min, only with Cut::rows. The Program then has one store, of a value with the
  // product's type. That is reduced over each segment's rows before it is rounded, so the output is
  // (count, columns). An empty segment gives the identity.
  std::optional<Reducer> reducer;
};

// `a` is rows by depth, `b` is depth by columns, and all three sizes are at least 1. `out` is
// contiguous and overlaps nothing. Half types accumulate in float32, and integers wrap. No element
// outside a product's own operands may reach its result, nor may the number of threads.
struct MatmulLaunch {
  DType dtype = DType::float32;  // Of all three: a float type, or an integer of 32 or 64 bits.
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t depth = 1;
  std::array<std::int64_t, 2> batch = {1, 1};
  Cut cut = Cut::nothing;
  const SegmentTable* segments = nullptr;  // Those of a ragged `a`, even with no cut.
  MatmulOperand a;
  MatmulOperand b;
  Memory out;
  Epilogue epilogue;  // With a Program, `out` is null.
  bool tf32 = false;  // Whether float32 inputs may be rounded to TF32.

  std::int64_t count() const { return batch[0] * batch[1]; }
};

// What building offsets learns of the lengths.
struct LengthSummary {
  std::int64_t total = 0;  // INT64_MAX if the sum reaches that. Meaningless if `negative`.
  std::int64_t max_length = 0;
  bool negative = false;  // Whether any length is below 0.
};

}  // namespace serrate::detail
