// What the kernels on tensor cores share: the order of their tiles, and storing their accumulators.
// It follows gpu/matmul/kernels/tiles.h.

// Thread block swizzle: a job's tiles are numbered down the columns of a group of rows, and then
// group by group. So those that run at once form a square, whose panels stay in L2.
INLINE GemmTile swizzled_tile(const MatmulShape& shape, const Chunk* chunks, i64 index,
                              int tile_rows, int tile_columns) {
  constexpr i64 kGroupRows = 16;
  const i64 line = quotient(index, shape.column_tiles);
  const i64 job = quotient(line, shape.row_tiles);
  const i64 row = line - job * shape.row_tiles.value;
  const i64 top = row & -kGroupRows;
  const u32 height = (u32)smaller(shape.row_tiles.value - top, kGroupRows);
  const u32 within = (u32)(index - (line - row + top) * shape.column_tiles.value);
  return tile_at(&shape, chunks, job, top + within % height, within / height, tile_rows,
                 tile_columns);
}

INLINE i64 job_of(const MatmulShape& shape, i64 index) {
  return quotient(quotient(index, shape.column_tiles), shape.row_tiles);
}

#if !HAS_EPILOGUE
struct Epilogue {};
#define EPILOGUE \
  {              \
  }
#elif REDUCES
// The eight lanes with the same l % 4 each have eight values. At each step two trade halves, until
// lane l has the fold of them all for value l / 4.
INLINE Number fold_across_lanes(Number* values) {
  UNROLLED for (int width = 4; width > 0; width /= 2) {
    const bool keeps_right = (lane_index() & 4 * width) != 0;
    UNROLLED for (int c = 0; c < width; ++c) {
      const Number given = keeps_right ? values[c] : values[c + width];
      values[c] = fold(keeps_right ? values[c + width] : values[c],
                       warp_shuffle_xor(Number, given, 4 * width));
    }
  }
  return values[0];
}
#endif

template <class T, int kAccumulators, class Convert>
INLINE void write_as(const MatmulShape& shape, T* to, int rows, int columns,
                     const Number (&sums)[kAccumulators], Convert convert) {
  struct alignas(2 * sizeof(T)) Neighbours {
    T left, right;
  };
  const int column = lane_index() % 4 * 2;
  columns -= column;
  UNROLLED for (int half = 0; half < 2; ++half) {
    const int row = lane_index() / 4 + 8 * half;
    if (row >= rows) break;
    T* const start = to + row * shape.columns + column;
    const Number* const own = sums + 2 * half;
    if (shape.packed_out) {
      UNROLLED for (int i = 0; i < kAccumulators; i += 4) {
        if (2 * i < columns) *(Neighbours*)(start + 2 * i) = {convert(own[i]), convert(own[i + 1])};
      }
    } else {
      UNROLLED for (int i = 0; i < kAccumulators; i += 4) {
        if (2 * i < columns) start[2 * i] = convert(own[i]);
        if (2 * i + 1 < columns) start[2 * i + 1] = convert(own[i + 1]);
      }
    }
  }
}

// Stores a warp's accumulators from `index` on, but no more than `rows` by `columns` of them.
template <int kAccumulators>
INLINE void store_accumulators(const MatmulShape& shape, Stored* out, Number* partials, i64 index,
                               int rows, int columns, const Number (&sums)[kAccumulators]) {
  if constexpr (sizeof(Stored) == sizeof(Number)) {
    write_as(shape, (shape.is_split_k ? partials : (Number*)out) + index, rows, columns, sums,
             [](Number sum) { return sum; });
  } else if (shape.is_split_k) {
    write_as(shape, partials + index, rows, columns, sums, [](Number sum) { return sum; });
  } else {
    write_as(shape, out + index, rows, columns, sums, [](Number sum) { return narrow(sum); });
  }
}
