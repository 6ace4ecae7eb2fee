// The segment family, part 1: how threads walk rows.
//
// A team (see batch.h) has TEAM_ACCUMULATORS accumulators, and row i of a segment goes to number
// i % TEAM_ACCUMULATORS. Each takes its rows in order, and a fixed tree then reduces them all. The
// host derives their number from the width alone, so the order of a sum depends on nothing but the
// width, the length and the row's position.
//
// The rest changes the speed and never the order. A thread fills ACCUMULATORS accumulators in turn:
// one, unless the device's blocks are too small for that. UNROLL is the number of rows that a
// thread keeps in flight, and PASS_KERNEL may limit its registers.
//
// A team is a whole block, or else one warp of 32, which shares its block with others.
//
// With warps, loops over passes are unrolled, so that `pass` is a constant wherever it reaches the
// functions that the emitter provides (see gpu/segment/source.cpp), and only that pass's
// instructions remain. Without, a kernel keeps one copy of its barriers: a compiler for the CPU
// splits the code at each, which takes it long.

#if HAS_WARPS
#define EACH_PASS UNROLLED for (int pass = 0; pass < PASSES; ++pass)
#define ONE_PASS(wanted) EACH_PASS if (pass == (wanted))
#else
#define EACH_PASS ROLLED for (int pass = 0; pass < PASSES; ++pass)
#define ONE_PASS(wanted) for (int pass = (int)(wanted), once = 1; once; once = 0)
#endif

#define TEAM_ACCUMULATORS (DEPTH * ACCUMULATORS)
#define TEAM_WARPS (TEAM_THREADS / kWarp)

INLINE bool is_last(int pass) { return pass == PASSES - 1; }
INLINE bool reduces(int pass) { return pass < REDUCING_PASSES; }
// These two are for long segments (see long_segments.h).
INLINE bool is_online(int pass) { return (ONLINE_PASSES >> pass & 1) != 0; }
INLINE int joined(int pass) { return is_online(pass + 1) ? ~pass : pass; }

// The rows that one thread takes: every `step`th of the `rows` that follow `position`.
typedef struct {
  i64 segment;
  i64 start;  // Of the segment.
  i64 position;
  i64 pack;
  int rows;
  int step;
} Walk;

// Runs one pass along a walk. Loads are issued UNROLL at a time, before any of them is needed.
// With `loaded`, `held` already has all the rows of the walk.
INLINE void walk_pass(int pass, const Batch* batch, Walk walk, bool loaded, Row* held,
                      const Known* known, Totals* totals) {
  const i64 stride = walk.step * batch->packs;
  i64 offset = (walk.start + walk.position) * batch->packs + walk.pack;
  ROLLED for (int done = 0; done < walk.rows;
              done += UNROLL * walk.step, offset += UNROLL * stride) {
    const int left = walk.rows - done;
    const i64 position = walk.position + done;
    const i64 row = walk.start + position;
    if (!loaded) {
      UNROLLED for (int i = 0; i < UNROLL; ++i) {
        const int ahead = i * walk.step;
        if (ahead < left) {
          read_row(batch, known, walk.segment, position + ahead, row + ahead, walk.pack,
                   offset + i * stride, &held[i]);
        }
      }
    }
    UNROLLED for (int i = 0; i < UNROLL; ++i) {
      const int ahead = i * walk.step;
      if (ahead >= left) break;
      Results results;
      step_row(pass, &batch->operands, known, &held[i], position + ahead, totals, &results);
      if (is_last(pass)) store_row(&batch->operands, offset + i * stride, &results);
    }
  }
}

// The walk for a member's first accumulator, over `rows` rows that start at `position`.
INLINE Walk team_walk(Member member, Segment segment, i64 position, int rows) {
  const Walk walk = {segment.index,
                     segment.start,
                     position + member.team_row,
                     member.pack,
                     member.active ? rows - member.team_row : 0,
                     TEAM_ACCUMULATORS};
  return walk;
}

#if HAS_WARPS

typedef struct {
  Totals of_warp[TEAM_WARPS][LANES];
} Exchange;

// Leaves every thread with the totals of its pack over the whole team.
INLINE void fold_team(int pass, LOCAL Exchange* exchange, Totals* totals) {
  UNROLLED for (int distance = LANES; distance < kWarp; distance *= 2) {
    combine_across_warp(pass, totals, distance);
  }
  if (TEAM_WARPS == 1) return;

  const int lane = thread_index() & (LANES - 1);
  if (pass > 0) block_barrier();  // The previous pass may still be reading.
  if (lane_index() < LANES) exchange->of_warp[warp_index()][lane] = *totals;
  block_barrier();
  // The accumulators in a warp share out the warps' totals, and then meet again.
  enum { kShares = kWarp / LANES < TEAM_WARPS ? kWarp / LANES : TEAM_WARPS };
  enum { kShare = TEAM_WARPS / kShares };
  const int first = (lane_index() / LANES & (kShares - 1)) * kShare;
  *totals = exchange->of_warp[first][lane];
  UNROLLED for (int warp = 1; warp < kShare; ++warp) {
    combine(pass, totals, exchange->of_warp[first + warp][lane]);
  }
  UNROLLED for (int distance = LANES; distance < LANES * kShares; distance *= 2) {
    combine_across_warp(pass, totals, distance);
  }
}

#else

typedef struct {
  Totals of_thread[TEAM_THREADS];
} Exchange;

// The same, from the totals of each of the thread's accumulators, into the first of them.
// Neighbouring accumulators pair up first, within a thread and then between threads, so the tree is
// one and the same however the accumulators are shared out.
INLINE void fold_team(int pass, LOCAL Exchange* exchange, Totals* totals) {
  ROLLED for (int distance = 1; distance < ACCUMULATORS; distance *= 2) {
    ROLLED for (int accumulator = 0; accumulator < ACCUMULATORS; accumulator += 2 * distance) {
      combine(pass, &totals[accumulator], totals[accumulator + distance]);
    }
  }
#if DEPTH > 1
  const int thread = thread_index();
  exchange->of_thread[thread] = *totals;
  block_barrier();
  ROLLED for (int distance = LANES; distance < TEAM_THREADS; distance *= 2) {
    if ((thread & (2 * distance - LANES)) == 0) {
      Totals pair = exchange->of_thread[thread];
      combine(pass, &pair, exchange->of_thread[thread + distance]);
      exchange->of_thread[thread] = pair;
    }
    block_barrier();
  }
  *totals = exchange->of_thread[thread & (LANES - 1)];
  block_barrier();  // The next pass writes here again.
#endif
}

#endif

// Runs one pass along a walk, which is either a whole segment or a team member's share.
// Returns the totals of the segment, or of the team.
INLINE Totals run_pass(int pass, const Batch* batch, Walk walk, bool loaded, Row* held,
                       const Known* known, LOCAL Exchange* exchange) {
  const bool in_team = walk.step > 1;
  Totals totals[ACCUMULATORS];
  for (int accumulator = 0; accumulator < (in_team ? ACCUMULATORS : 1); ++accumulator) {
    totals[accumulator] = empty_totals();
    walk_pass(pass, batch, walk, ACCUMULATORS == 1 && loaded, held, known, &totals[accumulator]);
    ++walk.position;
    --walk.rows;
  }
  if (in_team && (HAS_WARPS ? reduces(pass) : REDUCING_PASSES > 0))
    fold_team(pass, exchange, totals);
  return totals[0];
}
