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

typedef struct {
  i64 units;
  Divisor row;  // In units.
} ScatterShape;

// NOLINTEND(modernize-use-using)
