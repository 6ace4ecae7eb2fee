// What the sort kernels and the host agree on. Segments are short, medium and long as in the
// segment family.
// NOLINTBEGIN(modernize-use-using): this is C.

// The chunks of a long segment that one block takes. Smaller tiles write runs too short for memory.
enum { kTileChunks = 2, kTileRows = kTileChunks * kChunkRows };

typedef struct {
  i64 count;
  i64 length;  // Of every segment, if there are no offsets.
  i64 total;
  i64 warps;         // One for each medium segment.
  i64 warp_rows;     // Beyond, a block sorts a medium segment.
  u64 float_sign;    // The top bit for floats,
  u64 integer_sign;  // or for signed integers.
  u64 infinity;      // Its bits. For integers, every bit.
  u64 flip;          // Every bit for a descending order.
  i64 passes;
  i64 pass;
  i64 groups;
} SortShape;

// NOLINTEND(modernize-use-using)
