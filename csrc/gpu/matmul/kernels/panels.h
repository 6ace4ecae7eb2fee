// Moves panels of a matmul's operands to shared memory, for tiled_matmul.h.
//
// A panel is `lines` rows of a, or columns of b, by `depth` steps of the sum. It goes through
// registers in packs of four elements that are neighbours in memory: along the depth if the operand
// is K-major, and otherwise along the lines. In shared memory it is always [step][line], widened,
// so the arithmetic is the same for every layout and dtype.
//
// Nothing outside the operand is read, so a NaN there cannot leak in. Steps beyond its depth are 0.

typedef struct ALIGNED(sizeof(Stored) == 2 ? 8 : 16) {
  Stored at[4];
} StoredPack;

typedef struct ALIGNED(16) {
  Number at[4];
} NumberPack;

// The pack after each step's last keeps a K-major panel's stores off one another's banks.
#define PANEL_PITCH(lines) ((lines) / 4 + ((lines) >= 32))
#define PANEL_PACKS(lines, depth) (((lines) * (depth) / 4 + kBlockThreads - 1) / kBlockThreads)

typedef struct {
  int line;
  int step;
  bool exists;
} PackOrigin;

// Of a thread's `round`th pack. Every size is a power of two, so it is the sum of the thread's
// first origin and of thread 0's in that round.
INLINE PackOrigin pack_origin(int thread, int round, int lines, int depth, bool k_major) {
  const u32 pack = (u32)(thread + round * kBlockThreads);
  const u32 across = (u32)(k_major ? depth : lines) / 4;
  const int along = (int)(pack % across) * 4;
  const int other = (int)(pack / across);
  const PackOrigin origin = {k_major ? other : along, k_major ? along : other,
                             kBlockThreads * 4 <= lines * depth || (int)pack * 4 < lines * depth};
  return origin;
}

typedef struct {
  GLOBAL const Stored* next;  // This thread's first pack of the next panel.
  i64 line_stride;
  i64 depth_stride;
  int lines;    // Those inside the operand, from this thread's first pack on.
  int step;     // Of that pack.
  bool packed;  // Whether each pack of a full depth is one load, or wholly outside.
} PanelReader;

// `inside` of the panels' lines are inside the operand.
INLINE PanelReader start_reading(GLOBAL const Stored* first, MatrixStrides strides, int inside,
                                 int lines, int depth, bool k_major) {
  const PackOrigin at = pack_origin(thread_index(), 0, lines, depth, k_major);
  const PanelReader reader = {first + at.line * strides.line + at.step * strides.depth,
                              strides.line,
                              strides.depth,
                              at.exists ? inside - at.line : 0,
                              at.step,
                              strides.packed != 0 && (k_major || inside % 4 == 0)};
  return reader;
}

// For a packed reader with a full depth left. Packs outside the operand stay as they were.
INLINE void fetch_packs(StoredPack* packs, PanelReader* from, int lines, int depth, bool k_major) {
  UNROLLED for (int round = 0; round < PANEL_PACKS(lines, depth); ++round) {
    const PackOrigin at = pack_origin(0, round, lines, depth, k_major);
    const i64 index =
        k_major ? at.line * from->line_stride + at.step : at.step * from->depth_stride + at.line;
    if (at.line < from->lines) packs[round] = *(GLOBAL const StoredPack*)(from->next + index);
  }
  from->next += k_major ? depth : depth * from->depth_stride;
}

// For any reader, with `left` steps of the depth left.
INLINE void fetch_panel(StoredPack* packs, PanelReader* from, i64 left, int lines, int depth,
                        bool k_major) {
  if (from->packed && left >= depth) {
    fetch_packs(packs, from, lines, depth, k_major);
    return;
  }
  const int steps = (int)smaller(left, depth) - from->step;
  const i64 stride = k_major ? from->depth_stride : from->line_stride;
  UNROLLED for (int round = 0; round < PANEL_PACKS(lines, depth); ++round) {
    const PackOrigin at = pack_origin(0, round, lines, depth, k_major);
    const bool inside = at.line < from->lines && at.step < steps;
    const int count = !inside ? 0 : k_major ? steps - at.step : from->lines - at.line;
    GLOBAL const Stored* first =
        from->next + at.line * from->line_stride + at.step * from->depth_stride;
    UNROLLED for (int i = 0; i < 4; ++i) packs[round].at[i] = i < count ? first[i * stride] : 0;
  }
  from->next += depth * from->depth_stride;
}

INLINE void stash_panel(LOCAL NumberPack* panel, const StoredPack* packs, int lines, int depth,
                        bool k_major) {
  UNROLLED for (int round = 0; round < PANEL_PACKS(lines, depth); ++round) {
    const PackOrigin at = pack_origin(thread_index(), round, lines, depth, k_major);
    NumberPack pack;
    UNROLLED for (int i = 0; i < 4; ++i) pack.at[i] = widen(packs[round].at[i]);
    if (at.exists && k_major) {
      UNROLLED for (int i = 0; i < 4; ++i) {
        panel[(at.step + i) * PANEL_PITCH(lines) + at.line / 4].at[at.line % 4] = pack.at[i];
      }
    } else if (at.exists) {
      panel[at.step * PANEL_PITCH(lines) + at.line / 4] = pack;
    }
  }
}

// A thread's `count` packs of one step, which lie `spacing` packs apart.
INLINE void read_packs(NumberPack* packs, LOCAL const NumberPack* first, int count, int spacing) {
  UNROLLED for (int i = 0; i < count; ++i) packs[i] = first[i * spacing];
}

// Adds the outer product of a step's packs to `sums`, which is [4 * row_packs][column_packs].
INLINE void add_products(NumberPack* sums, const NumberPack* a, const NumberPack* b, int row_packs,
                         int column_packs) {
  UNROLLED for (int row = 0; row < 4 * row_packs; ++row) {
    // In serpentine order, so that each multiplication shares an operand with the one before it.
    UNROLLED for (int i = 0; i < 4 * column_packs; ++i) {
      const int column = row % 2 == 0 ? i : 4 * column_packs - 1 - i;
      Number* sum = &sums[row * column_packs + column / 4].at[column % 4];
      *sum = multiply_add(a[row / 4].at[row % 4], b[column / 4].at[column % 4], *sum);
    }
  }
}

// Where a thread's sums go: `sums` is [4 * row_packs][column_packs], in squares that lie `down`
// and `across` elements apart.
typedef struct {
  i64 first;
  i64 pitch;
  int rows;  // Those inside the result, from the first on.
  int columns;
  int down;
  int across;
} OutputTile;

#define STORE_ACCUMULATORS(Pack, to, convert)                                                      \
  UNROLLED for (int i = 0; i < 4 * row_packs; ++i) {                                               \
    UNROLLED for (int j = 0; j < column_packs; ++j) {                                              \
      const int row = i / 4 * at.down + i % 4;                                                     \
      const int count = row < at.rows ? at.columns - j * at.across : 0;                            \
      const i64 index = at.first + row * at.pitch + j * at.across;                                 \
      Pack pack;                                                                                   \
      UNROLLED for (int k = 0; k < 4; ++k) pack.at[k] = convert(sums[i * column_packs + j].at[k]); \
      if (packed && count > 0) *(GLOBAL Pack*)(to + index) = pack;                                 \
      UNROLLED for (int k = 0; k < 4; ++k) {                                                       \
        if (!packed && k < count) to[index + k] = pack.at[k];                                      \
      }                                                                                            \
    }                                                                                              \
  }

INLINE void write_result(GLOBAL Stored* out, const NumberPack* sums, OutputTile at, int row_packs,
                         int column_packs, bool packed){STORE_ACCUMULATORS(StoredPack, out, narrow)}

INLINE void write_partials(GLOBAL Number* partials, const NumberPack* sums, OutputTile at,
                           int row_packs, int column_packs,
                           bool packed){STORE_ACCUMULATORS(NumberPack, partials, (Number))}

// Stores a thread's accumulators. Each branch has its own loop, so that no compiler merges a pack's
// store with its elements'.
INLINE void store_accumulators(const MatmulShape* shape, GLOBAL Stored* out,
                               GLOBAL Number* partials, const NumberPack* sums, OutputTile at,
                               int row_packs, int column_packs) {
  if (sizeof(Stored) != sizeof(Number) && shape->is_split_k) {
    write_partials(partials, sums, at, row_packs, column_packs, false);
    return;
  }
  GLOBAL Stored* to = shape->is_split_k ? (GLOBAL Stored*)partials : out;
  if (shape->packed_out) {
    write_result(to, sums, at, row_packs, column_packs, true);
  } else {
    write_result(to, sums, at, row_packs, column_packs, false);
  }
}

#if HAS_EPILOGUE

// Runs it on a thread's accumulators, which start at `row` and `column` of the tile. A reduction
// leaves the thread's result for each of its columns in `folded`.
//
// A copy of a long Program for each accumulator would not fit the instruction cache. So the loop
// takes the first row of squares, and moves the others up.
INLINE void apply_epilogue(const Epilogue* epilogue, const GemmTile* tile, NumberPack* sums,
                           NumberPack* folded, OutputTile at, int row, int column, int row_packs,
                           int column_packs) {
#if REDUCES
  UNROLLED for (int j = 0; j < column_packs; ++j) EACH_COLUMN folded[j].at[c] = FOLD_IDENTITY;
#endif
  ROLLED for (int square = 0; square < row_packs; ++square) {
    UNROLLED for (int j = 0; j < column_packs; ++j) {
      // A square's loads all start before the first of its stores.
      PackIndex indices[4];
      Inputs inputs[4];
      UNROLLED for (int i = 0; i < 4; ++i) {
        const int down = square * at.down + i;
        const PackIndex index = {tile->outer,
                                 tile->inner,
                                 tile->row + row + down,
                                 tile->column + column + j * at.across,
                                 at.first + down * at.pitch + j * at.across,
                                 down < at.rows ? min(at.columns - j * at.across, 4) : 0};
        indices[i] = index;
        load_inputs(epilogue, index, &inputs[i]);
      }
      UNROLLED for (int i = 0; i < 4; ++i) {
        NumberPack values = sums[i * column_packs + j];
        run_epilogue(epilogue, indices[i], &inputs[i], values.at);
#if REDUCES
        EACH_COLUMN folded[j].at[c] = fold(folded[j].at[c], values.at[c]);
#endif
      }
    }
    UNROLLED for (int i = 0; i < 4 * (row_packs - 1) * column_packs; ++i) {
      sums[i] = sums[i + 4 * column_packs];
    }
  }
}

#endif
