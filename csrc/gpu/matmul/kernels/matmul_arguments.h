// What the GEMM kernels and the host agree on. Rows, columns and depth are M, N and K, and a line
// is a row of a or a column of b.
//
// NOLINTBEGIN(modernize-use-using): this is C.

enum { kCutNothing, kCutRows, kCutDepth };

// In elements.
typedef struct {
  i64 outer;
  i64 inner;
  i64 line;
  i64 depth;
  i64 packed;  // Whether every tile's packs are contiguous and aligned.
} MatrixStrides;

typedef struct {
  i64 rows;
  i64 columns;
  i64 depth;
  MatrixStrides a;
  MatrixStrides b;
  i64 cut;
  i64 chunk;  // The most rows in a chunk, or with no cut the depth of a split.
  i64 is_split_k;
  i64 packed_out;
  Divisor inner;  // The size of the second batch axis.
  Divisor splits;
  Divisor row_tiles;  // In a job.
  Divisor column_tiles;
} MatmulShape;

// Consecutive rows of one segment. An empty segment has one of size 0.
typedef struct {
  i64 segment;  // Or -1, in an unused slot.
  i64 first;
  i64 size;
} Chunk;

typedef struct {
  i64 count;
  i64 slots;
  Divisor chunk;
} ChunkShape;

typedef struct {
  i64 elements;
  i64 splits;      // Or 0 if each segment has a split for each of its chunks.
  Divisor matrix;  // In elements.
  Divisor chunk;
} MergeShape;

// NOLINTEND(modernize-use-using)
