// The constants and structs that kernels and the host agree on. Both compile this file, so it holds
// only 64-bit members, which every compiler lays out alike.
// NOLINTBEGIN(modernize-use-using): this is C.

// Divides numbers below 2^63 by `value` with a multiplication (Granlund and Montgomery, 1994).
typedef struct {
  i64 value;
  u64 magic;
  u64 shift;
} Divisor;

// What was wrong, and what a Fault's `index` and `size` then hold.
enum {
  kBadIndex,       // The index, and the size that it is out of.
  kBadLength,      // The lowest length.
  kFallingOffset,  // The largest fall, as a negative number.
  kBadStart,       // The first offset.
  kBadTotal,       // The sum of the lengths, and the rows.
  kTooLong,        // The longest length, and the padded length.
  kUnequalTables,  // A segment that ends elsewhere in one than in the other.
};

// The first thing that a kernel found wrong (see program/fault.hpp).
typedef struct {
  i64 claims;
  i64 noted;  // Whether the rest is set.
  i64 kind;
  i64 indexer;
  i64 index;
  i64 size;
} Fault;

// The map family.

enum { kMapAxes = 8 };

// A line is a run of the innermost axis.
typedef struct {
  i64 line;          // Its threads, or 0 if lines are taken one after another.
  i64 width_shift;   // A patch is 2 to this power threads wide,
  i64 height_shift;  // and 2 to this power lines high.
  Divisor across;    // The patches side by side.
} Patches;

// Axes are listed innermost first, and count threads.
typedef struct {
  i64 threads;
  i64 rank;
  i64 pack_axis;  // Along this axis,
  i64 leaders;    // this many threads come first,
  i64 more;       // and take this many elements each.
  i64 fewer;      // The others take this many.
  u64 vectors;    // A bit for each operand in which a whole pack is one aligned vector.
  Patches patches;
  Divisor sizes[kMapAxes - 1];
} MapShape;

// In elements.
typedef struct {
  i64 in_pack;
  i64 along[kMapAxes];
} MapStrides;

// The segment family. A segment's length alone decides how it is run.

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
} Piece;

// A schedule in memory is these counts, then its three lists in this order.
typedef struct {
  i64 mediums;
  i64 chunks;
  i64 groups;
} ScheduleCounts;

enum { kScheduleRounds = 8 };  // The segments that each thread classifies.

typedef struct {
  i64 count;
  i64 length;     // Of the longest segment, and of every segment if there are no offsets.
  Divisor packs;  // In a row.
  Divisor slabs;  // In a row.
  i64 teams;      // One for each slab of each medium segment, chunk or group.
  i64 slots;      // The chunks of all long segments.
  i64 pass;
  i64 stride;  // Between the partial results that a merge reads, in slots.
} SegmentShape;

// The move family. A unit is the largest power of two, up to 16 bytes, that divides a row.

enum {
  kPackThreadBytes = 32,  // Each thread's share of a tile.
  kPackRounds = 4,        // The units that each thread keeps in flight.
  kUnpackRounds = 8,
};

typedef struct {
  i64 count;
  i64 row;       // In units.
  Divisor span;  // A padded segment, in units.
  i64 pad_left;
  u64 fill;        // 8 bytes of padding.
  i64 team_shift;  // Packing: 2 to this power threads copy each segment.
  i64 group;       // Unpacking: this many consecutive segments, a power of two,
  Divisor parts;   // are shared by this many warps.
} MoveShape;

typedef struct {
  i64 units;
  Divisor row;  // In units.
} ScatterShape;

// The sort family. Segments are short, medium and long as in the segment family.

typedef struct {
  i64 count;
  i64 length;  // Of every segment, if there are no offsets.
  i64 warps;   // One for each medium segment, or chunk.
  i64 is_float;
  u64 sign;  // The top bit for signed integers.
  u64 flip;  // Every bit for a descending order.
  i64 passes;
  i64 pass;
  i64 groups;
} SortShape;

// The matmul family. A line is a row of a, or a column of b.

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
  i64 strip;  // The most rows in a strip, or with no cut the depth of a part.
  i64 has_parts;
  i64 packed_out;
  Divisor inner;  // The size of the second batch axis.
  Divisor parts;
  Divisor row_tiles;  // In a job.
  Divisor column_tiles;
} MatmulShape;

// Consecutive rows of one segment. An empty segment has one of size 0.
typedef struct {
  i64 segment;  // Or -1, in an unused slot.
  i64 first;
  i64 size;
} Strip;

typedef struct {
  i64 count;
  i64 slots;
  Divisor strip;
} StripShape;

typedef struct {
  i64 elements;
  i64 parts;       // Or 0 if each segment has a part for each of its strips.
  Divisor matrix;  // In elements.
  Divisor strip;
} MergeShape;

// Offsets from lengths.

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
