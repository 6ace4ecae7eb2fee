// What the window kernels and the host agree on.
// NOLINTBEGIN(modernize-use-using): this is C.

enum {
  kWindowBlockShift = 3,
  kWindowBlock = 1 << kWindowBlockShift,  // The rows of a level that make one of the next.
  kShortWindow = 2 * kWindowBlock,        // Up to here, each window is folded by itself.
};

// One level: the batch itself, or the totals of the whole blocks of the level before.
typedef struct {
  i64 count;
  i64 length;  // Of every segment of the batch, if there are no offsets.
  Divisor width;
  i64 shift;  // Turns the batch's starts and lengths into this level's.
  i64 rows;
  i64 size;
  i64 averages;  // Whether a result is divided by its window's rows.
} WindowLevel;

// NOLINTEND(modernize-use-using)
