// What the nearest kernel and the host agree on. The members are as in NearestLaunch.
// NOLINTBEGIN(modernize-use-using): this is C.

enum { kWarpQueries = 4 };

typedef struct {
  i64 length;  // Of every segment, if there are no offsets.
  i64 segment_stride;
  i64 row_stride;
  i64 column_stride;
} NearestRows;

typedef struct {
  i64 count;
  i64 total;  // Of the queries.
  NearestRows queries;
  NearestRows keys;
  i64 width;
  i64 k;
  Divisor tiles;  // Of kWarpQueries queries.
  i64 parts;
  i64 part_length;
  u64 missing;  // The bits of a number.
} NearestShape;

// NOLINTEND(modernize-use-using)
