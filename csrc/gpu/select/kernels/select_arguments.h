// What the select kernels and the host agree on.
// NOLINTBEGIN(modernize-use-using): this is C.

enum {
  kSelectDigits = 256,  // A pass of the radix select looks at one byte.
  kThreadRows = 12,     // Up to this length, one thread finds a line's order statistics.
};

typedef struct {
  i64 count;
  i64 length;  // Of every segment, if there are no offsets.
  Divisor columns;
  i64 segment_stride;
  i64 row_stride;
  i64 column_stride;
  i64 k;
  i64 chunk_shift;  // A chunk has at least 2 to this power rows, and fewer than twice that.
  i64 slots;        // The rows of the batch over those of a chunk, or 0 if no segment is long.
  i64 histograms;   // How many long segments there can be.
  i64 pass;
  i64 by_rank;  // Whether it is for order statistics: k is 1, and -0 is below 0.
  // As in KeyOrder.
  u64 flip;
  u64 sign;
  i64 has_magnitude;
  u64 infinity;
} SelectShape;

// NOLINTEND(modernize-use-using)
