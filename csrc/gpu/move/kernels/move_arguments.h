// What the move kernels and the host agree on. They copy in units: the largest power of two, up to
// 16 bytes, that divides a row.
// NOLINTBEGIN(modernize-use-using): this is C.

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

enum {
  kScatterRounds = 4,  // The units that each thread keeps in flight.
  kMaskedRounds = 16,
  kScatterAxes = 6,  // Any more come in a buffer.
};

// How `review_ids` finds the ids that a later one repeats.
enum {
  kNoSearch,
  kByComparison,  // Each is compared with all the later ones.
  kByClaims,      // In a table with a slot for each row.
  kByHashing,     // The same, in a hash table.
};

typedef struct {
  i64 count;
  i64 rows;
  i64 checks;  // Whether they are a user's.
  i64 indexer;
  i64 search;
  i64 slot_bits;    // A hash table has 2 to this power slots.
  i64 number_bits;  // Those of `count`.
  i64 row_pitch;    // In bytes, of the destination.
} ReviewShape;

// Strides are in units.
typedef struct {
  Divisor size;
  i64 to;
  i64 from;
} ScatterStrides;

typedef struct {
  i64 units;
  i64 rows;   // That ids may name.
  i64 wraps;  // Whether negative ids count from the end.
  i64 is_mask;
  i64 fills;
  u64 fill;
  // Innermost first, the `rank` axes that a unit counts along and then the `picked` that an id
  // does.
  i64 rank;
  i64 id_axis;
  i64 picked;
  ScatterStrides axes[kScatterAxes];
} ScatterShape;

// NOLINTEND(modernize-use-using)
