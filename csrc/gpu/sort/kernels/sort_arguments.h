// What the sort kernels and the host agree on. Segments are short, medium and long as in the
// segment family.
// NOLINTBEGIN(modernize-use-using): this is C.

enum { kWarpSortRows = 768 };  // Beyond, a block sorts the keys of a medium segment.

typedef struct {
  i64 count;
  i64 length;  // Of every segment, if there are no offsets.
  i64 warps;   // One for each medium segment.
  i64 is_float;
  u64 sign;  // The top bit for signed integers.
  u64 flip;  // Every bit for a descending order.
  i64 passes;
  i64 pass;
  i64 groups;
} SortShape;

// NOLINTEND(modernize-use-using)
