// What the map kernel and the host agree on.
// NOLINTBEGIN(modernize-use-using): this is C.

enum { kMapAxes = 8 };

// How threads tile a transpose. A line is a run of the innermost axis.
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
  i64 longer;     // the first `longer` threads
  i64 more;       // take `more` elements each,
  i64 fewer;      // and the others `fewer`.
  u64 vectors;    // A bit for each operand in which a whole pack is one aligned vector.
  Patches patches;
  Divisor sizes[kMapAxes - 1];
} MapShape;

// In elements.
typedef struct {
  i64 in_pack;
  i64 along[kMapAxes];
} MapStrides;

// NOLINTEND(modernize-use-using)
