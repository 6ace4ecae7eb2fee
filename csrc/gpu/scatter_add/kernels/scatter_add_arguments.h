// What the scatter-add kernels and the host agree on.
// NOLINTBEGIN(modernize-use-using): this is C.

enum { kScatterAddRounds = 4 };  // The rows that a thread loads at once.

typedef struct {
  i64 rows;
  i64 count;
  i64 blocks;
  i64 checks;  // Whether the ids are a user's. The next two are for check_index.
  i64 indexer;
  i64 wraps;
  i64 clears;  // Whether find_exponents zeroes the sums that the ids name, or the host all.
} ScatterAddShape;

// NOLINTEND(modernize-use-using)
