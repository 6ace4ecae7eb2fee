// What the kernels on lengths and segment tables, and the host, agree on.
// NOLINTBEGIN(modernize-use-using): this is C.

enum { kScanRounds = 8 };  // The lengths that each thread holds at once.

typedef struct {
  i64 total;  // Stops at the largest i64.
  i64 longest;
  i64 shortest;
} LengthRange;

// Tables that are checked on the device.

enum { kTableStatusWords = 2, kSpoilFan = 4 };

typedef struct {
  i64 count;
  i64 total;
  i64 limit;  // Of a length. Even lengths are within it.
  i64 is_int32;
  i64 is_offsets;
  ScheduleCounts room;
} TableShape;

typedef struct {
  i64 threads;
  i64 halves[kSpoilFan];  // The size of each buffer, in units of 2 bytes.
} SpoilShape;

// NOLINTEND(modernize-use-using)
