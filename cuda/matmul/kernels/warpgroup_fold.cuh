// Folds a warpgroup's 64 rows of accumulators into one partial result of a reducing epilogue.
//
// Each warp folds its 16 rows with shuffles, and the four meet in shared memory. A partial result
// for each warp would need no barrier, but four times the traffic to memory.

#if REDUCES

// Barrier 0 is the block's, and 1 is partial_barrier's.
INLINE void warpgroup_barrier() {
  asm volatile("bar.sync %0, 128;" ::"r"(2 + warp_index() / 4) : "memory");
}

// Folds a warp's first `rows` rows, and writes a result for each column.
template <int kAccumulators>
INLINE void fold_warp(f32 (&sums)[kAccumulators], int rows, f32* to) {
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
    to[32 * block + lane / 8 * 8 + lane % 4 * 2 + lane / 4 % 2] = fold_across_lanes(values);
  }
}

// All four warps must call it, those without rows too. It folds the warpgroup's first `rows` rows,
// and writes its first `columns` columns, which are even. `meeting` holds four rows of the tile.
template <int kAccumulators>
INLINE void fold_warpgroup(f32 (&sums)[kAccumulators], int rows, int columns, f32* meeting,
                           f32* to) {
  constexpr int kColumns = 2 * kAccumulators;
  const int warp = warp_index() % 4;
  warpgroup_barrier();  // The last call's results have been read.
  if (16 * warp < rows) fold_warp(sums, rows - 16 * warp, meeting + warp * kColumns);
  warpgroup_barrier();
  const int column = 2 * (warp * kWarp + lane_index());
  if (column < columns) {
    float2 result = *(const float2*)(meeting + column);
    UNROLLED for (int i = 1; i < 4; ++i) {
      if (16 * i >= rows) break;
      const float2 next = *(const float2*)(meeting + i * kColumns + column);
      result = {fold(result.x, next.x), fold(result.y, next.y)};
    }
    *(float2*)(to + column) = result;
  }
  warp_barrier();
}

#endif
