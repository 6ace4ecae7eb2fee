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
