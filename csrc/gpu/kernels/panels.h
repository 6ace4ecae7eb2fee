// Moves panels of a matmul's operands to shared memory, for tiled_matmul.h.
//
// A panel is `lines` rows of a, or columns of b, by `depth` steps of the sum. It goes through
// registers in packs of four elements that are neighbours in memory: along the depth if the operand
// is `deep`, and otherwise along the lines. In shared memory it is always [step][line], widened, so
// the arithmetic is the same for every layout and dtype.
//
// Whatever lies outside the operand is 0 and is never read, so a NaN there cannot leak in.

typedef struct ALIGNED(sizeof(Stored) == 2 ? 8 : 16) {
  Stored at[4];
} StoredPack;

typedef struct ALIGNED(16) {
  Number at[4];
} NumberPack;

// The pack after each step's last keeps a deep panel's stores off one another's banks.
#define PANEL_PITCH(lines) ((lines) / 4 + 1)
#define PANEL_PACKS(lines, depth) (((lines) * (depth) / 4 + kBlockThreads - 1) / kBlockThreads)

typedef struct {
  GLOBAL const Stored* next;  // The first element of the next panel.
  i64 line_stride;
  i64 depth_stride;
  int lines;    // Those of a panel that are inside the operand.
  bool packed;  // Whether a pack can be loaded at once.
} Reader;

typedef struct {
  int line;
  int step;
  bool exists;
} PackPlace;

// Of this thread's `round`th pack.
INLINE PackPlace pack_place(int round, int lines, int depth, bool deep) {
  const u32 pack = (u32)(thread_index() + round * kBlockThreads);
  const u32 across = (u32)(deep ? depth : lines) / 4;
  const int along = (int)(pack % across) * 4;
  const int other = (int)(pack / across);
  const PackPlace place = {
      deep ? other : along, deep ? along : other,
      (round + 1) * kBlockThreads * 4 <= lines * depth || (int)pack * 4 < lines * depth};
  return place;
}

// `steps` of the depth are left, up to a panel's.
INLINE void fetch_panel(StoredPack* packs, Reader* from, int steps, int lines, int depth,
                        bool deep) {
  if (from->packed && from->lines == lines && steps == depth) {
    UNROLLED for (int round = 0; round < PANEL_PACKS(lines, depth); ++round) {
      const PackPlace at = pack_place(round, lines, depth, deep);
      const i64 index =
          deep ? at.line * from->line_stride + at.step : at.step * from->depth_stride + at.line;
      if (at.exists) packs[round] = *(GLOBAL const StoredPack*)(from->next + index);
    }
  } else {
    UNROLLED for (int round = 0; round < PANEL_PACKS(lines, depth); ++round) {
      const PackPlace at = pack_place(round, lines, depth, deep);
      const bool inside = at.exists && at.line < from->lines && at.step < steps;
      const int count = !inside ? 0 : deep ? steps - at.step : from->lines - at.line;
      GLOBAL const Stored* first =
          from->next + at.line * from->line_stride + at.step * from->depth_stride;
      const i64 stride = deep ? from->depth_stride : from->line_stride;
      UNROLLED for (int i = 0; i < 4; ++i) packs[round].at[i] = i < count ? first[i * stride] : 0;
    }
  }
  from->next += depth * from->depth_stride;
}

INLINE void stash_panel(LOCAL NumberPack* panel, const StoredPack* packs, int lines, int depth,
                        bool deep) {
  UNROLLED for (int round = 0; round < PANEL_PACKS(lines, depth); ++round) {
    const PackPlace at = pack_place(round, lines, depth, deep);
    NumberPack pack;
    UNROLLED for (int i = 0; i < 4; ++i) pack.at[i] = widen(packs[round].at[i]);
    if (at.exists && deep) {
      LOCAL Number* first = (LOCAL Number*)(panel + at.step * PANEL_PITCH(lines)) + at.line;
      UNROLLED for (int i = 0; i < 4; ++i) first[i * 4 * PANEL_PITCH(lines)] = pack.at[i];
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

// Writes the first `count` of a pack of sums, which may be more than 4 or below 1.
INLINE void write_sums(const MatmulShape* shape, GLOBAL Stored* out, GLOBAL Number* partials,
                       i64 index, NumberPack sums, int count) {
  StoredPack pack;
  UNROLLED for (int i = 0; i < 4; ++i) pack.at[i] = narrow(sums.at[i]);
  if (shape->packed_out && count >= 4) {
    if (shape->has_parts) {
      *(GLOBAL NumberPack*)(partials + index) = sums;
    } else {
      *(GLOBAL StoredPack*)(out + index) = pack;
    }
  } else {
    UNROLLED for (int i = 0; i < 4; ++i) {
      if (i < count && shape->has_parts) partials[index + i] = sums.at[i];
      if (i < count && !shape->has_parts) out[index + i] = pack.at[i];
    }
  }
}
