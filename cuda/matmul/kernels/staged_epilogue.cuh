// Runs an epilogue (see gpu/matmul/kernels/epilogue.h) on a warp's 16 rows of accumulators.
//
// Tensor cores leave a lane with pairs of columns, which would make every load and store a few
// bytes. So 32 columns at a time pass through the warp's own shared memory, and come out as packs
// of 8.

constexpr int kStagedColumns = 32;
constexpr int kStagedBytes = 16 * kStagedColumns * sizeof(Number);

// The rows from `top` on, and `width` columns from `left` on, of a GemmTile.
struct WarpOutput {
  const Epilogue& kernel_epilogue;
  const MatmulShape& shape;
  const GemmTile& tile;
  int top;
  int left;
  int width;

  METHOD int end() const { return min(left + width, tile.columns); }

  METHOD PackIndex index(int row, int column) const {
    row += top;
    column += left;
    return {tile.outer,
            tile.inner,
            tile.row + row,
            tile.column + column,
            tile.out + row * shape.columns + column,
            row < tile.rows ? min(end() - column, COLUMNS) : 0};
  }

  // Brings the inputs to L2, while the product is still being computed.
  template <int kColumns>
  METHOD void prefetch() const {
    const Epilogue* const epilogue = &kernel_epilogue;
    UNROLLED for (int column = 0; column < kColumns; column += 128) {
      const PackIndex at = index(lane_index() / 2, column + lane_index() % 2 * 64);
#define PREFETCH(i)                                    \
  if (at.count > 0 && epilogue->layout.of[i].row != 0) \
  asm volatile("prefetch.global.L2 [%0];" ::"l"(ROW_OF(i) + at.column))
      EACH_VECTOR_INPUT(PREFETCH)
    }
  }

  // `job` is the tile's, and only a reduction needs it.
  template <int kTileRows, int kAccumulators>
  METHOD void run(const Number (&sums)[kAccumulators], Number* stage, Number* partials,
                  i64 job) const {
    struct alignas(2 * sizeof(Number)) Two {
      Number at[2];
    };
    struct alignas(16) Four {
      Number at[4];
    };
    constexpr int kBlocks = (2 * kAccumulators + kStagedColumns - 1) / kStagedColumns;
    if (top >= tile.rows) return;
    const u32 lane = lane_index();
    // Groups of four columns are swizzled, so that neither the stores nor the loads conflict.
    const auto staged = [stage, lane](int half, u32 column) {
      const u32 row = lane / 4;
      return stage + row * kStagedColumns + (column ^ (row % 4 * 2 + row % 2) * 4) +
             8 * half * kStagedColumns;
    };
    const auto pack_index = [&](int block, int half) {
      return index(lane / 4 + 8 * half, block * kStagedColumns + lane % 4 * COLUMNS);
    };
    Inputs inputs[2], next[2];
    UNROLLED for (int half = 0; half < 2; ++half)
        load_inputs(&kernel_epilogue, pack_index(0, half), &next[half]);

    // One copy of the Program, with a branch for each block of registers.
    ROLLED for (int block = 0; block < kBlocks && left + block * kStagedColumns < end(); ++block) {
      UNROLLED for (int each = 0; each < kBlocks; ++each) {
        if (each != block) continue;
        UNROLLED for (int i = 0; i < 16 && i < kAccumulators; i += 2) {
          *(Two*)staged(i / 2 % 2, i / 4 * 8 + lane % 4 * 2) = {sums[16 * each + i],
                                                                sums[16 * each + i + 1]};
        }
        asm volatile("" ::: "memory");  // Or the branches would merge, and index the registers.
      }
      UNROLLED for (int half = 0; half < 2; ++half) {
        inputs[half] = next[half];
        if (block + 1 < kBlocks)
          load_inputs(&kernel_epilogue, pack_index(block + 1, half), &next[half]);
      }
      warp_barrier();
      Four values[2][2];
      UNROLLED for (int i = 0; i < 4; ++i) values[i / 2][i % 2] =
          *(const Four*)staged(i / 2, lane % 4 * 8 + i % 2 * 4);
      warp_barrier();
      UNROLLED for (int half = 0; half < 2; ++half) {
        run_epilogue(&kernel_epilogue, pack_index(block, half), &inputs[half],
                     (Number*)values[half]);
      }
#if REDUCES
      const int column = left + block * kStagedColumns + lane % 4 * COLUMNS + lane / 4;
      Number* const upper = (Number*)values[0];
      EACH_COLUMN upper[c] = fold(upper[c], ((Number*)values[1])[c]);
      const Number result = fold_across_lanes(upper);
      Number* const part = part_at(&shape, partials, job * (kTileRows / 16) + top / 16);
      if (column < end()) part[tile.column + column] = result;
#endif
    }
  }
};
