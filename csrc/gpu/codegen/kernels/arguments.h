// The constants and structs that all kernels and the host agree on. Each family has such a file
// too. Both sides compile them, so they hold only 64-bit members, which every compiler lays out
// alike.
//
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

// NOLINTEND(modernize-use-using)
