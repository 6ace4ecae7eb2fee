// A GEMM on plain multiply-adds (SIMT), for any dtype and device.
//
// A block's threads form a grid of DOWN by ACROSS. Each keeps the accumulators for ROW_PACKS by
// COLUMN_PACKS squares of 4 by 4 in registers, so a step of the depth costs it a few 16-byte reads
// of shared memory for up to 128 multiply-adds. A warp takes a patch of 4 by 8 threads, whose reads
// are broadcasts with no bank conflict.
//
// It is pipelined at two levels. The next panels travel from memory to registers while these are
// multiplied, and then go to the other half of shared memory, which takes one barrier a panel. The
// next step's packs are read while this one's are multiplied, across that barrier too.
//
// This file follows once for each preset. The emitter provides its NAME, ACROSS, ROW_PACKS,
// COLUMN_PACKS, DEPTH and RESIDENT, and for all of them A_K_MAJOR and B_K_MAJOR.

#define DOWN (kBlockThreads / ACROSS)
#define TILE_ROWS (4 * ROW_PACKS * DOWN)
#define TILE_COLUMNS (4 * COLUMN_PACKS * ACROSS)
#define A_PITCH PANEL_PITCH(TILE_ROWS)
#define B_PITCH PANEL_PITCH(TILE_COLUMNS)

#define FETCH(left)                                                \
  fetch_panel(next_a, &from_a, left, TILE_ROWS, DEPTH, A_K_MAJOR); \
  fetch_panel(next_b, &from_b, left, TILE_COLUMNS, DEPTH, B_K_MAJOR)
#define STASH()                                                     \
  stash_panel(panels_a[side], next_a, TILE_ROWS, DEPTH, A_K_MAJOR); \
  stash_panel((panels_b + side * DEPTH * B_PITCH), next_b, TILE_COLUMNS, DEPTH, B_K_MAJOR)
#define READ(step)                                                                         \
  read_packs(of_a[(step) % 2], panels_a[side] + (step) * A_PITCH + y, ROW_PACKS, DOWN);    \
  read_packs(of_b[(step) % 2], (panels_b + side * DEPTH * B_PITCH) + (step) * B_PITCH + x, \
             COLUMN_PACKS, ACROSS)
#define MULTIPLY(step) \
  add_products(sums, of_a[(step) % 2], of_b[(step) % 2], ROW_PACKS, COLUMN_PACKS)
#define FETCH_PACKS()                                        \
  fetch_packs(next_a, &from_a, TILE_ROWS, DEPTH, A_K_MAJOR); \
  fetch_packs(next_b, &from_b, TILE_COLUMNS, DEPTH, B_K_MAJOR)
// The loads come just before the barrier. Anywhere else, a compiler moves them down to their use.
#define MULTIPLY_PANELS(fetch)                              \
  if (busy) {                                               \
    UNROLLED for (int step = 0; step < DEPTH - 1; ++step) { \
      READ(step + 1);                                       \
      MULTIPLY(step);                                       \
    }                                                       \
  }                                                         \
  side ^= 1;                                                \
  STASH();                                                  \
  fetch;                                                    \
  block_barrier();                                          \
  READ(0);                                                  \
  MULTIPLY(DEPTH - 1)

RESIDENT_KERNEL(RESIDENT)
NAME(const MatmulShape shape, BUFFER(const Chunk, chunks), BUFFER(const Stored, a),
     BUFFER(const Stored, b), BUFFER(Stored, out), BUFFER(Number, partials) EPILOGUE_PARAMETERS) {
  SHARED NumberPack panels_a[2][DEPTH * A_PITCH];
  SHARED NumberPack panels_b[2 * DEPTH * B_PITCH];
  OPEN(const Chunk, chunks);
  OPEN(const Stored, a);
  OPEN(const Stored, b);
  OPEN(Stored, out);
  OPEN(Number, partials);
  const GemmTile tile = nth_tile(&shape, chunks, block_index(), TILE_ROWS, TILE_COLUMNS);
  const i64 depth = tile.rows > 0 ? tile.depth : 0;

  const u32 thread = (u32)thread_index();
  const u32 patch_across = ACROSS < 8 ? ACROSS : 8;
  const u32 patch_down = DOWN < 4 ? DOWN : 4;
  const u32 patch = thread / (patch_across * patch_down);
  const int x = (int)(thread % patch_across + patch % (ACROSS / patch_across) * patch_across);
  const int y =
      (int)(thread / patch_across % patch_down + patch / (ACROSS / patch_across) * patch_down);
  // Most of a short segment's tile is padding, and those threads only help to load.
  const bool busy = ROW_PACKS > 1 || 4 * y < tile.rows;

  PanelReader from_a = start_reading(a + offset_in_a(&shape, &tile), shape.a, tile.rows, TILE_ROWS,
                                     DEPTH, A_K_MAJOR);
  PanelReader from_b = start_reading(b + offset_in_b(&shape, &tile), shape.b, tile.columns,
                                     TILE_COLUMNS, DEPTH, B_K_MAJOR);
  StoredPack next_a[PANEL_PACKS(TILE_ROWS, DEPTH)] = {{{0}}};
  StoredPack next_b[PANEL_PACKS(TILE_COLUMNS, DEPTH)] = {{{0}}};
  NumberPack of_a[2][ROW_PACKS];
  NumberPack of_b[2][COLUMN_PACKS];
  NumberPack sums[4 * ROW_PACKS * COLUMN_PACKS];
  UNROLLED for (int i = 0; i < 16 * ROW_PACKS * COLUMN_PACKS; ++i) sums[i / 4].at[i % 4] = 0;

  int side = 0;
  FETCH(depth);
  STASH();
  FETCH(depth - DEPTH);
  block_barrier();
  READ(0);
  i64 left = depth - 2 * DEPTH;  // After the panels in shared memory and in registers.
#if ROW_PACKS > 1
  // The same loop with no branch in it, for as long as it applies.
  const int quick = from_a.packed && from_b.packed ? (int)smaller(left / DEPTH, 1 << 30) : 0;
  ROLLED for (int i = 0; i < quick; ++i) { MULTIPLY_PANELS(FETCH_PACKS()); }
  left -= larger(quick, 0) * DEPTH;
#endif
  ROLLED for (; left > -2 * DEPTH; left -= DEPTH) {
    MULTIPLY_PANELS(if (left > 0) { FETCH(left); });
  }
  rejoin_block();

  const OutputTile at = {tile.out + 4 * (y * shape.columns + x),
                         shape.columns,
                         tile.rows - 4 * y,
                         tile.columns - 4 * x,
                         4 * DOWN,
                         4 * ACROSS};
#if HAS_EPILOGUE
  if (REDUCES || !shape.is_split_k) {
    const Epilogue epilogue = EPILOGUE;
    NumberPack folded[COLUMN_PACKS];
    apply_epilogue(&epilogue, &tile, sums, folded, at, 4 * y, 4 * x, ROW_PACKS, COLUMN_PACKS);
#if REDUCES
    // The threads of a column meet in the panels, which have at least DOWN steps.
    LOCAL NumberPack* const meeting = panels_b;
    block_barrier();
    UNROLLED for (int j = 0; j < COLUMN_PACKS; ++j) meeting[y * B_PITCH + j * ACROSS + x] =
        folded[j];
    block_barrier();
    ROLLED for (int column = thread_index(); column < tile.columns && tile.rows > 0;
                column += kBlockThreads) {
      Number result = FOLD_IDENTITY;
      UNROLLED for (int i = 0; i < DOWN; ++i) result =
          fold(result, meeting[i * B_PITCH + column / 4].at[column % 4]);
      part_at(&shape, partials, quotient(block_index(), shape.column_tiles))[tile.column + column] =
          result;
    }
#endif
    return;
  }
#endif
  store_accumulators(&shape, out, partials, sums, at, ROW_PACKS, COLUMN_PACKS);
}

#undef NAME
#undef ACROSS
#undef ROW_PACKS
#undef COLUMN_PACKS
#undef DEPTH
#undef RESIDENT
