// The segment family, part 2: short and medium segments, all their passes in one launch.
//
// The first blocks give a team to each column tile of each medium segment. The others give a thread
// to each pack of each short segment, and fill the gaps that the slowest teams leave. Either way
// the rows come from memory once: later passes find them in registers if they fit, or else in
// cache.
//
// Where a row is a single pack, threads that walk neighbouring segments would touch a different
// sector with every access. So a warp first copies the rows of its 32 segments into a tile of
// shared memory, walks them there, leaves the results in place and copies those out.
// Devices without warps leave that to their caches.

// Runs every pass of a segment along a walk, which is either all of it or a team member's share.
INLINE void run_passes(const Batch* batch, Segment segment, Walk walk, LOCAL Exchange* exchange,
                       bool stores_segment) {
  Known known;
  Row held[UNROLL];
  begin_segment(&batch->operands, batch->packs, walk.pack, segment.index, segment.length, &known);
  EACH_PASS {
    const bool loaded = pass > 0 && segment.length <= UNROLL * walk.step;
    end_pass(pass, &batch->operands, run_pass(pass, batch, walk, loaded, held, &known, exchange),
             &known);
  }
  if (stores_segment) {
    store_segment(&batch->operands, segment.index * batch->packs + walk.pack, &known);
  }
}

INLINE void run_medium(const Batch* batch, GLOBAL const i64* mediums, Member member,
                       LOCAL Exchange* exchange) {
  const Segment segment = offered_in(batch->offsets, batch->length, mediums, member.item);
  if (!is_medium(segment)) return;
  const Walk walk = team_walk(member, segment, 0, (int)segment.length);
  run_passes(batch, segment, walk, exchange, is_writer(member));
  rejoin_block();
}

#if TILE_ROWS == 0

INLINE void run_short(const Batch* batch, const SegmentShape* shape, i64 thread) {
  const i64 index = quotient(thread, shape->packs);
  if (index >= shape->count) return;
  const Segment segment = segment_at(batch, index);
  if (PASSES > 0 && segment.length > kShortRows) return;
  const i64 pack = thread - index * shape->packs.value;
  const Walk walk = {index, segment.start, 0, pack, (int)segment.length, 1};
  run_passes(batch, segment, walk, 0, true);
}

#else

// Only the last pass stores, so a row's results can replace it.
typedef union {
  Row row;
  Results results;
} TileEntry;

INLINE void fill_tile(const Batch* batch, i64 start, int rows, LOCAL TileEntry* tile) {
  Row held[TILE_ROWS / kWarp];
  const int lane = lane_index();
  const int left = rows - lane;
  // Only operands of equal-length batches need a row's segment or position.
  const i64 length = larger(batch->length, 1);
  UNROLLED for (int ahead = 0; ahead < TILE_ROWS; ahead += kWarp) {
    const u32 position = (u32)(lane + ahead) % (u32)length;
    const i64 segment = start / length + (u32)(lane + ahead) / (u32)length;
    const i64 row = start + lane + ahead;
    if (ahead < left) read_row(batch, 0, segment, position, row, 0, row, &held[ahead / kWarp]);
  }
  UNROLLED for (int ahead = 0; ahead < TILE_ROWS; ahead += kWarp) {
    if (ahead < left) tile[lane + ahead].row = held[ahead / kWarp];
  }
}

INLINE void walk_tile(const Batch* batch, Segment segment, LOCAL TileEntry* entries) {
  Known known;
  begin_segment(&batch->operands, 1, 0, segment.index, segment.length, &known);
  EACH_PASS {
    Totals totals = empty_totals();
#pragma unroll TILE_UNROLL
    for (int position = 0; position < (int)segment.length; ++position) {
      const Row row = entries[position].row;
      Results results;
      step_row(pass, &batch->operands, &known, &row, position, &totals, &results);
      if (STORES_ROWS && is_last(pass)) entries[position].results = results;
    }
    end_pass(pass, &batch->operands, totals, &known);
  }
  store_segment(&batch->operands, segment.index, &known);
}

// Stores the entries from `begin` to `end` of each lane in `lanes`. The entries between two runs
// of such lanes belong to medium segments, which other teams are writing.
INLINE void drain_tile(const Batch* batch, i64 start, u32 lanes, int begin, int end,
                       LOCAL const TileEntry* tile) {
  while (lanes != 0) {
    const u32 run = lanes & ~(lanes + (lanes & (0u - lanes)));
    const int from = warp_shuffle(i32, begin, first_lane(run));
    const int to = warp_shuffle(i32, end, last_lane(run));
    ROLLED for (int entry = from + lane_index(); entry < to; entry += kWarp) {
      const Results results = tile[entry].results;
      store_row(&batch->operands, start + entry, &results);
    }
    lanes ^= run;
  }
}

// Each round starts the tile at the first segment still waiting, and takes all that end within it.
INLINE void run_short(const Batch* batch, const SegmentShape* shape, i64 thread,
                      LOCAL TileEntry* tile) {
  const Segment segment = segment_at(batch, smaller(thread, shape->count - 1));
  bool waits = thread < shape->count && segment.length <= kShortRows;
  for (u32 waiting = warp_ballot(waits); waiting != 0;) {
    const i64 start = warp_shuffle(i64, segment.start, first_lane(waiting));
    const bool fits = waits && segment.start + segment.length - start <= TILE_ROWS;
    const u32 lanes = warp_ballot(fits);
    const int begin = fits ? (int)(segment.start - start) : 0;
    const int end = fits ? begin + (int)segment.length : 0;

    fill_tile(batch, start, warp_shuffle(i32, end, last_lane(lanes)), tile);
    warp_barrier();
    if (fits) walk_tile(batch, segment, tile + begin);
    warp_barrier();
    if (STORES_ROWS) {
      drain_tile(batch, start, lanes, begin, end, tile);
      warp_barrier();
    }
    waits = waits && !fits;
    waiting ^= lanes;
  }
}

#endif

// `mediums` lists the medium segments. If it is null, teams are offered every segment.
PASS_KERNEL whole_segments(const SegmentShape shape, BUFFER(const i64, offsets),
                           BUFFER(const i64, mediums), OPERAND_PARAMETERS) {
  OPEN(const i64, offsets);
  OPEN(const i64, mediums);
  SHARED Exchange exchange;
  const Batch batch = BATCH(shape, offsets);
  const i64 team_blocks = divide_up(shape.teams, BLOCK_TEAMS);
  if (block_index() < team_blocks) {
    if (is_idle(&shape)) return;
    run_medium(&batch, mediums, member_of(&shape, team_index()), &exchange);
    return;
  }
  const i64 thread = (block_index() - team_blocks) * kBlockThreads + thread_index();
#if TILE_ROWS == 0
  run_short(&batch, &shape, thread);
#else
  SHARED TileEntry tiles[kBlockThreads / kWarp][TILE_ROWS];
  run_short(&batch, &shape, thread, tiles[warp_index()]);
#endif
}
