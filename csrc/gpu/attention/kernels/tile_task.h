// An entry of a tile schedule. It takes kTileTaskBytes.

typedef struct ALIGNED(16) {
  i64 own_start;  // These two are the segment's first rows in the batch.
  i64 streamed_start;
  int own_length;
  int streamed_length;
  int first;  // The position of the tile's first row.
  int segment;
} TileTask;
