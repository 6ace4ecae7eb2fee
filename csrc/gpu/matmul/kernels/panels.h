// Moves panels of a matmul's operands to shared memory, for tiled_matmul.h.
//
// A panel is `lines` rows of a, or columns of b, by `depth` steps of the sum. It goes through
// registers in packs of four elements that are neighbours in memory: along the depth if the operand
// is `deep`, and otherwise along the lines. In shared memory it is always [step][line], widened, so
// the arithmetic is the same for every layout and dtype.
//
// Nothing outside the operand is read, so a NaN there cannot leak in. Steps beyond its depth are 0.

typedef struct ALIGNED(sizeof(Stored) == 2 ? 8 : 16) {
  Stored at[4];
} StoredPack;

typedef struct ALIGNED(16) {
  Number at[4];
} NumberPack;

// The pack after each step's last keeps a deep panel's stores off one another's banks.
#define PANEL_PITCH(lines) ((lines) / 4 + ((lines) >= 32))
#define PANEL_PACKS(lines, depth) (((lines) * (depth) / 4 + kBlockThreads - 1) / kBlockThreads)

typedef struct {
  int line;
  int step;
  bool exists;
} PackPlace;

// Of a thread's `round`th pack. Every size is a power of two, so it is the sum of the thread's
// first place and of thread 0's in that round.
INLINE PackPlace pack_place(int thread, int round, int lines, int depth, bool deep) {
  const u32 pack = (u32)(thread + round * kBlockThreads);
  const u32 across = (u32)(deep ? depth : lines) / 4;
  const int along = (int)(pack % across) * 4;
  const int other = (int)(pack / across);
  const PackPlace place = {deep ? other : along, deep ? along : other,
                           kBlockThreads * 4 <= lines * depth || (int)pack * 4 < lines * depth};
  return place;
}

typedef struct {
  GLOBAL const Stored* next;  // This thread's first pack of the next panel.
  i64 line_stride;
  i64 depth_stride;
  int lines;    // Those inside the operand, from this thread's first pack on.
  int step;     // Of that pack.
  bool packed;  // Whether each pack of a full depth is one load, or wholly outside.
} Reader;

// `inside` of the panels' lines are inside the operand.
INLINE Reader start_reading(GLOBAL const Stored* first, MatrixStrides strides, int inside,
                            int lines, int depth, bool deep) {
  const PackPlace at = pack_place(thread_index(), 0, lines, depth, deep);
  const Reader reader = {first + at.line * strides.line + at.step * strides.depth,
                         strides.line,
                         strides.depth,
                         at.exists ? inside - at.line : 0,
                         at.step,
                         strides.packed != 0 && (deep || inside % 4 == 0)};
  return reader;
}

// For a packed reader with a full depth left. Packs outside the operand stay as they were.
INLINE void fetch_packs(StoredPack* packs, Reader* from, int lines, int depth, bool deep) {
  UNROLLED for (int round = 0; round < PANEL_PACKS(lines, depth); ++round) {
    const PackPlace at = pack_place(0, round, lines, depth, deep);
    const i64 index =
        deep ? at.line * from->line_stride + at.step : at.step * from->depth_stride + at.line;
    if (at.line < from->lines) packs[round] = *(GLOBAL const StoredPack*)(from->next + index);
  }
  from->next += deep ? depth : depth * from->depth_stride;
}

// For any reader, with `left` steps of the depth left.
INLINE void fetch_panel(StoredPack* packs, Reader* from, i64 left, int lines, int depth,
                        bool deep) {
  if (from->packed && left >= depth) {
    fetch_packs(packs, from, lines, depth, deep);
    return;
  }
  const int steps = (int)smaller(left, depth) - from->step;
  const i64 stride = deep ? from->depth_stride : from->line_stride;
  UNROLLED for (int round = 0; round < PANEL_PACKS(lines, depth); ++round) {
    const PackPlace at = pack_place(0, round, lines, depth, deep);
    const bool inside = at.line < from->lines && at.step < steps;
    const int count = !inside ? 0 : deep ? steps - at.step : from->lines - at.line;
    GLOBAL const Stored* first =
        from->next + at.line * from->line_stride + at.step * from->depth_stride;
    UNROLLED for (int i = 0; i < 4; ++i) packs[round].at[i] = i < count ? first[i * stride] : 0;
  }
  from->next += depth * from->depth_stride;
}

INLINE void stash_panel(LOCAL NumberPack* panel, const StoredPack* packs, int lines, int depth,
                        bool deep) {
  UNROLLED for (int round = 0; round < PANEL_PACKS(lines, depth); ++round) {
    const PackPlace at = pack_place(thread_index(), round, lines, depth, deep);
    NumberPack pack;
    UNROLLED for (int i = 0; i < 4; ++i) pack.at[i] = widen(packs[round].at[i]);
    if (at.exists && deep) {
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
    // To and fro, so that each multiplication shares an operand with the one before it.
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
} Writer;

#define WRITE_SUMS(Pack, to, convert)                                                              \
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

INLINE void write_result(GLOBAL Stored* out, const NumberPack* sums, Writer at, int row_packs,
                         int column_packs, bool packed){WRITE_SUMS(StoredPack, out, narrow)}

INLINE
    void write_partials(GLOBAL Number* partials, const NumberPack* sums, Writer at, int row_packs,
                        int column_packs, bool packed){WRITE_SUMS(NumberPack, partials, (Number))}

// Each branch has its own loop, so that no compiler merges a pack's store with its elements'.
INLINE void write_sums(const MatmulShape* shape, GLOBAL Stored* out, GLOBAL Number* partials,
                       const NumberPack* sums, Writer at, int row_packs, int column_packs) {
  if (sizeof(Stored) != sizeof(Number) && shape->has_parts) {
    write_partials(partials, sums, at, row_packs, column_packs, false);
    return;
  }
  GLOBAL Stored* to = shape->has_parts ? (GLOBAL Stored*)partials : out;
  if (shape->packed_out) {
    write_result(to, sums, at, row_packs, column_packs, true);
  } else {
    write_result(to, sums, at, row_packs, column_packs, false);
  }
}
