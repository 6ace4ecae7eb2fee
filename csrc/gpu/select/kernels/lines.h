// Finds the line, or the chunk of one, that a warp selects from, and reads its keys.
//
// A segment with room for two chunks is long, and its last chunk takes the rows that are left over.
// So chunks start at least a chunk's size apart, and a chunk's first row in the batch, over that
// size, is a slot that no other has. A warp finds the chunk in its slot with a binary search, which
// saves building a schedule.
//
// The emitter provides STORED, the unsigned type with the size of a key in memory.

typedef STORED Stored;

enum { kBlockWarps = kBlockThreads / kWarp, kLoads = 8, kTileRows = kLoads * kWarp };

typedef struct {
  GLOBAL const Stored* keys;
  GLOBAL i64* positions;  // Of the result, a row of columns apart.
  i64 length;
  i64 segment;
  i64 column;
  i64 first_slot;
  i64 chunks;  // 0 unless it is long.
  // The warp's own part.
  i64 chunk;
  i64 begin;
  i64 end;
} Line;

#define SELECT_PARAMETERS                                                       \
  const SelectShape shape, BUFFER(const i64, offsets), BUFFER(const i64, kept), \
      BUFFER(const Stored, keys), BUFFER(i64, positions)

// The first items are a slot each for every column, and the others a segment. Declares `line`, or
// returns if the item has no rows.
#define OPEN_LINE_AT(item)                                                 \
  OPEN(const i64, offsets);                                                \
  OPEN(const i64, kept);                                                   \
  OPEN(const Stored, keys);                                                \
  OPEN(i64, positions);                                                    \
  const Line line = line_at(&shape, offsets, kept, keys, positions, item); \
  if (line.begin == line.end) return

#define OPEN_LINE OPEN_LINE_AT(block_index() * kBlockWarps + warp_index())

INLINE Line line_at(const SelectShape* shape, GLOBAL const i64* offsets, GLOBAL const i64* kept,
                    GLOBAL const Stored* keys, GLOBAL i64* positions, i64 item) {
  const int shift = (int)shape->chunk_shift;
  const i64 task = quotient(item, shape->columns);
  const bool has_slot = task < shape->slots;
  Line line = {keys, positions, 0, 0, item - task * shape->columns.value, 0, 0, 0, 0, 0};
  line.segment =
      has_slot ? segment_with_row(offsets, shape->length, shape->count, ((task + 1) << shift) - 1)
               : task - shape->slots;
  if (line.segment >= shape->count) return line;

  const Segment segment = segment_in(offsets, shape->length, line.segment);
  line.keys +=
      (offsets ? segment.start * shape->row_stride : line.segment * shape->segment_stride) +
      line.column * shape->column_stride;
  line.positions +=
      (kept ? kept[line.segment] : line.segment * shape->k) * shape->columns.value + line.column;
  line.length = segment.length;
  line.first_slot = segment.start >> shift;
  line.chunks = segment.length >> shift > 1 ? segment.length >> shift : 0;
  line.chunk = task - line.first_slot;
  if (!has_slot && line.chunks == 0) line.end = line.length;
  if (has_slot && line.chunk < line.chunks) {
    line.begin = line.chunk << shift;
    line.end = line.chunk + 1 < line.chunks ? (line.chunk + 1) << shift : line.length;
  }
  return line;
}

// Where what is stored for each slot and column has the line's chunk. A line's chunks are adjacent.
INLINE i64 entry_of(const SelectShape* shape, const Line* line, i64 chunk) {
  return line->column * shape->slots + line->first_slot + chunk;
}

INLINE Key ordered(const SelectShape* shape, Key bits) {
  const Key sign = (Key)shape->sign;
  const Key size = bits & ~sign;
  const Key by_magnitude = size > (Key)shape->infinity ? (Key)(Stored) ~(Key)0
                           : bits == size              ? sign + size
                                                       : sign - size - (Key)shape->by_rank;
  return (shape->has_magnitude ? by_magnitude : bits ^ sign) ^ (Key)shape->flip;
}

// A lane's share of kTileRows rows. Key i is at `first + i * kWarp`, if bit i of `present` is set.
typedef struct {
  Key keys[kLoads];
  u32 first;
  u32 present;
} Tile;

INLINE Tile load_tile(const SelectShape* shape, const Line* line, i64 row) {
  const int rows = (int)smaller(line->end - row, kTileRows);
  const int loads = (rows - lane_index() + kWarp - 1) / kWarp;
  GLOBAL const Stored* const from = line->keys + (row + lane_index()) * shape->row_stride;
  Tile tile;
  tile.first = (u32)row + lane_index();
  tile.present = (1u << loads) - 1;
  UNROLLED for (int i = 0; i < kLoads; ++i) {
    tile.keys[i] = i < loads ? from[i * kWarp * shape->row_stride] : 0;
  }
  UNROLLED for (int i = 0; i < kLoads; ++i) tile.keys[i] = ordered(shape, tile.keys[i]);
  return tile;
}
