// What the join kernel and the host agree on.
// NOLINTBEGIN(modernize-use-using): this is C.

enum {
  kJoinRuns = 120,          // In one launch, whose parameters may take 4 KB.
  kJoinBlockBytes = 16384,  // Each block copies this much of one run.
};

typedef struct {
  u64 from;  // An address.
  i64 start;
  i64 bytes;
  i64 first_block;
} JoinRun;

typedef struct {
  i64 count;
  JoinRun runs[kJoinRuns];
} JoinTable;

// NOLINTEND(modernize-use-using)
