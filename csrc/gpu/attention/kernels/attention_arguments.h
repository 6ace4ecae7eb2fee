// What the attention kernels and the host agree on.
//
// A block owns a tile of rows and streams others past it. The forward pass and the gradient of q
// own queries and stream keys, and the gradients of k and v own keys and stream queries.
//
// NOLINTBEGIN(modernize-use-using): this is C.

// The lists of a tile schedule, in the order that they run: the slowest tiles first.
enum { kHugeTiles, kLongTiles, kMediumTiles, kShortTiles, kTileLists };

enum {
  kHugeLength = 4096,  // From this many streamed rows on, a long tile is huge.
  kTileTaskBytes = 32,
};

// A tile schedule in memory is this, then the lists.
typedef struct {
  i64 counts[kTileLists];
} TileCounts;

// A segment's own lengths alone decide its list, and so the size of its tiles.
typedef struct {
  i64 short_length;   // Up to here on both sides, it is short.
  i64 medium_length;  // Otherwise it is medium, up to this many own rows.
  i64 rows[kTileLists];
} TileSizes;

typedef struct {
  i64 count;
  i64 own_length;  // These two are for a side without offsets.
  i64 streamed_length;
  i64 last_first;  // Whether to list a segment's tiles from its end.
  TileSizes sizes;
  i64 starts[kTileLists];  // Of the lists, in tasks.
} TileScheduleShape;

// In elements (see HeadsOperand).
typedef struct {
  i64 segment;
  i64 row;
  i64 head;
} HeadStrides;

typedef struct {
  i64 heads;
  i64 groups;
  i64 queries;  // In the batch.
  i64 left;
  i64 right;
  u64 scale;  // The bits of a value of the compute type.
  HeadStrides q;
  HeadStrides k;
  HeadStrides v;
  HeadStrides d_out;
  i64 starts[kTileLists];
} AttentionShape;

// NOLINTEND(modernize-use-using)
