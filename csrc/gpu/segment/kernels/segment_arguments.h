// What the segment kernels and the host agree on. A segment's length alone decides how it is run.
// NOLINTBEGIN(modernize-use-using): this is C.

enum {
  kShortRows = 32,     // Up to here a segment is short, and one thread walks it.
  kMediumRows = 2048,  // Up to here it is medium, and one team walks it. Beyond, it is long.
  kChunkRows = 2048,   // A long segment is cut into chunks of this many rows.
  kMergeFan = 512,     // How many partial results one team merges.
};

// A chunk of a long segment, or the group of kMergeFan chunks that starts with it.
typedef struct {
  i64 segment;
  i64 first_slot;  // Where the partial result of the segment's first chunk goes.
  i64 chunk;       // Counted from the segment's start.
} Task;

// A schedule in memory is these counts, then its three lists in this order.
typedef struct {
  i64 mediums;
  i64 chunks;
  i64 groups;
} ScheduleCounts;

enum { kScheduleRounds = 8 };  // The segments that each thread classifies.

typedef struct {
  i64 count;
  i64 length;            // Of the longest segment, and of every segment if there are no offsets.
  Divisor packs;         // In a row.
  Divisor column_tiles;  // In a row.
  i64 teams;             // One for each column tile of each medium segment, chunk or group.
  i64 slots;             // The chunks of all long segments.
  i64 pass;
  i64 stride;  // Between the partial results that a merge reads, in slots.
} SegmentShape;

// NOLINTEND(modernize-use-using)
