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
  i64 columns;    // These three are for an epilogue.
  Divisor packs;  // In a row.
  Divisor inner;
} MergeShape;

// Of an epilogue's input, in elements.
typedef struct {
  i64 outer;
  i64 inner;
  i64 row;
  i64 column;
} EpilogueStrides;

enum {
  kFoldFan = 256,  // The partial results of a reduction that make a group.
  kFoldPack = 4    // The columns that one thread folds.
};

// A GEMM leaves a partial result for each `part_rows` rows of a segment.
typedef struct {
  i64 items;       // Segments, or for the first of two launches, the slots of chunks.
  i64 is_first;    // Whether it only folds each group into its first partial result.
  i64 has_groups;  // Whether that has been done.
  i64 chunk_parts;
  i64 columns;
  Divisor packs;  // In a row.
  Divisor part_rows;
  Divisor chunk;
} FoldShape;

// NOLINTEND(modernize-use-using)
