// Runs an epilogue on a warp's 16 rows of accumulators where they are, two columns at a time.
//
// That suits one whose inputs are the same for every row, such as a bias: their few loads hit L1,
// and nothing waits for shared memory as it does in staged_epilogue.cuh.

// Leaves the Program's result in `sums`.
template <int kAccumulators>
INLINE void run_in_registers(const Epilogue& epilogue, const GemmTile& tile,
                             f32 (&sums)[kAccumulators]) {
  const int own = lane_index() % 4 * 2;
  UNROLLED for (int i = 0; i < kAccumulators; i += 4) {
    PackIndex at = {tile.outer, tile.inner,
                    0,          tile.column + own + 2 * i,
                    0,          own + 2 * i < tile.columns ? 2 : 0};
    Inputs inputs = {};
    load_inputs(&epilogue, at, &inputs);
    at.count = 2;
    run_epilogue(&epilogue, at, &inputs, sums + i);
    run_epilogue(&epilogue, at, &inputs, sums + i + 2);
  }
}

#if REDUCES

// Folds the first `rows` rows, and writes a result for each of the first `columns` columns.
template <int kAccumulators>
INLINE void fold_registers(f32 (&sums)[kAccumulators], int rows, int columns, f32* to) {
  const int lane = lane_index();
  if (rows < 16) {
    UNROLLED for (int i = 0; i < kAccumulators; ++i) {
      if (lane / 4 + i / 2 % 2 * 8 >= rows) sums[i] = FOLD_IDENTITY;
    }
  }
  UNROLLED for (int block = 0; block < kAccumulators / 16; ++block) {
    f32 values[8];
    UNROLLED for (int c = 0; c < 8; ++c) {
      const int i = 16 * block + c / 2 * 4 + c % 2;
      values[c] = fold(sums[i], sums[i + 2]);
    }
    const f32 result = fold_across_lanes(values);
    const int column = 32 * block + lane / 8 * 8 + lane % 4 * 2 + lane / 4 % 2;
    if (column < columns) to[column] = result;
  }
}

#endif
