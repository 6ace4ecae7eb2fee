// A matrix product on plain multiply-adds, for any dtype and device.
//
// A block's threads form a grid of DOWN by ACROSS. Each keeps the sums for ROW_PACKS by
// COLUMN_PACKS squares of 4 by 4 in registers, so a step of the depth costs it a few 16-byte reads
// of shared memory for up to 128 multiply-adds. A warp takes a patch of 4 by 8 threads, whose reads
// are broadcasts with no bank conflict.
//
// It is pipelined at two levels. The next panels travel from memory to registers while these are
// multiplied, and then go to the other half of shared memory, which takes one barrier a panel. The
// next step's packs are read while this one's are multiplied, across that barrier too.
//
// This file follows once for each preset. The emitter provides its NAME, ACROSS, ROW_PACKS,
// COLUMN_PACKS, DEPTH and RESIDENT, and for all of them A_DEEP and B_DEEP.

#define DOWN (kBlockThreads / ACROSS)
#define TILE_ROWS (4 * ROW_PACKS * DOWN)
#define TILE_COLUMNS (4 * COLUMN_PACKS * ACROSS)
#define A_PITCH PANEL_PITCH(TILE_ROWS)
#define B_PITCH PANEL_PITCH(TILE_COLUMNS)

#define FETCH(left)                                                                  \
  fetch_panel(next_a, &from_a, (int)smaller(left, DEPTH), TILE_ROWS, DEPTH, A_DEEP); \
  fetch_panel(next_b, &from_b, (int)smaller(left, DEPTH), TILE_COLUMNS, DEPTH, B_DEEP)
#define STASH()                                                  \
  stash_panel(panels_a[side], next_a, TILE_ROWS, DEPTH, A_DEEP); \
  stash_panel(panels_b[side], next_b, TILE_COLUMNS, DEPTH, B_DEEP)
#define READ(step)                                                                      \
  read_packs(of_a[(step) % 2], panels_a[side] + (step) * A_PITCH + y, ROW_PACKS, DOWN); \
  read_packs(of_b[(step) % 2], panels_b[side] + (step) * B_PITCH + x, COLUMN_PACKS, ACROSS)
#define MULTIPLY(step) \
  add_products(sums, of_a[(step) % 2], of_b[(step) % 2], ROW_PACKS, COLUMN_PACKS)

RESIDENT_KERNEL(RESIDENT)
NAME(const MatmulShape shape, BUFFER(const Strip, strips), BUFFER(const Stored, a),
     BUFFER(const Stored, b), BUFFER(Stored, out), BUFFER(Number, partials)) {
  SHARED NumberPack panels_a[2][DEPTH * A_PITCH];
  SHARED NumberPack panels_b[2][DEPTH * B_PITCH];
  OPEN(const Strip, strips);
  OPEN(const Stored, a);
  OPEN(const Stored, b);
  OPEN(Stored, out);
  OPEN(Number, partials);
  const Tile tile = nth_tile(&shape, strips, block_index(), TILE_ROWS, TILE_COLUMNS);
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

  Reader from_a = {a + place_in_a(&shape, &tile), shape.a.line, shape.a.depth, tile.rows,
                   shape.a.packed != 0};
  Reader from_b = {b + place_in_b(&shape, &tile), shape.b.line, shape.b.depth, tile.columns,
                   shape.b.packed != 0};
  StoredPack next_a[PANEL_PACKS(TILE_ROWS, DEPTH)];
  StoredPack next_b[PANEL_PACKS(TILE_COLUMNS, DEPTH)];
  NumberPack of_a[2][ROW_PACKS];
  NumberPack of_b[2][COLUMN_PACKS];
  NumberPack sums[4 * ROW_PACKS * COLUMN_PACKS];
  UNROLLED for (int i = 0; i < 16 * ROW_PACKS * COLUMN_PACKS; ++i) sums[i / 4].at[i % 4] = 0;

  int side = 0;
  FETCH(depth);
  STASH();
  block_barrier();
  READ(0);
  ROLLED for (i64 left = depth - DEPTH; left > -DEPTH; left -= DEPTH) {
    FETCH(left);
    if (busy) {
      UNROLLED for (int step = 0; step < DEPTH - 1; ++step) {
        READ(step + 1);
        MULTIPLY(step);
      }
    }
    side ^= 1;
    STASH();
    block_barrier();
    READ(0);
    MULTIPLY(DEPTH - 1);
  }
  rejoin_block();

  UNROLLED for (int i = 0; i < 4 * ROW_PACKS; ++i) {
    const int row = 4 * (y + i / 4 * DOWN) + i % 4;
    UNROLLED for (int j = 0; j < COLUMN_PACKS; ++j) {
      const int column = 4 * (x + j * ACROSS);
      write_sums(&shape, out, partials, tile.out + row * shape.columns + column,
                 sums[i * COLUMN_PACKS + j], row < tile.rows ? tile.columns - column : 0);
    }
  }
}

#undef NAME
#undef ACROSS
#undef ROW_PACKS
#undef COLUMN_PACKS
#undef DEPTH
#undef RESIDENT
