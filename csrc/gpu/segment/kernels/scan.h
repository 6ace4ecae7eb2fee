// The segment family, for a Program that scans: reduce-then-scan.
//
// An Aggregate is what some consecutive rows do to a running total, and aggregates join
// associatively. A team is a warp: it takes DEPTH rows at a time, and joins them with shuffles. A
// short segment, and on devices without warps any other, has a thread for each pack. So nothing
// here needs a barrier.
//
// Steps are counted from the end at which the scan starts. They join in blocks of kScanBlock, and
// blocks in chunks. That keeps a float32 sum accurate, in an order that depends on nothing but the
// width and the step. A long segment takes three launches: `reduce_chunks` leaves each chunk's
// aggregate in its slot, `scan_aggregates` scans each group of kMergeFan slots, and `scan_chunks`
// starts each chunk from the groups and the slot before it.
//
// If the scan DECAYS, an aggregate may overflow or underflow where a loop over the rows would not.
// So each result is checked against the one before it, and the team takes its rows in turn if one
// is off. Each chunk's end is checked against the next one's start too, and if one is off a fourth
// launch, `rescan`, takes that segment's chunks in turn.
//
// The emitter provides Aggregate, empty_aggregate, join, shuffle_aggregate, read_aggregate and
// finish_row, and for a scan that decays, shuffle_total and differs.

enum { kScanBlock = 32 };

// An inclusive scan over the rows that a team holds.
INLINE Aggregate scan_team(Aggregate aggregate, int team_row, int depth) {
  UNROLLED for (int distance = 1; distance < DEPTH; distance *= 2) {
    if (distance >= depth) break;
    const Aggregate earlier =
        shuffle_aggregate(aggregate, (lane_index() - distance * LANES) & (kWarp - 1));
    if (team_row >= distance) aggregate = join(earlier, aggregate);
  }
  return aggregate;
}

INLINE Aggregate of_last_row(Aggregate aggregate, int depth) {
  return depth > 1 ? shuffle_aggregate(aggregate, lane_index() | (kWarp - LANES)) : aggregate;
}

#if DECAYS

// Rounding stays far below these shares of a result, except by chance where a sum cancels.
#define ROW_TOLERANCE (1.0f / 1024)
#define CHUNK_TOLERANCE (1.0f / 256)

INLINE bool any_in_team(bool holds, int depth) {
  return depth > 1 ? warp_ballot(holds) != 0 : holds;
}

// The team's first row gets the total of its last.
INLINE Aggregate of_row_before(Aggregate aggregate, int depth) {
  return depth > 1 ? shuffle_total(aggregate, (lane_index() - LANES) & (kWarp - 1)) : aggregate;
}

// Scans rows as a loop would, after those that gave `reached`, and returns the last one's result.
// Only the first thread's `reached` and result count.
INLINE Aggregate scan_in_turn(const Batch* batch, Segment segment, const Known* known,
                              Member member, int depth, i64 skipped, int steps, Aggregate reached) {
  ROLLED for (int done = 0; done < steps; done += depth) {
    const bool present = member.active && done + member.team_row < steps;
    const i64 step = skipped + done + member.team_row;
    const i64 position = REVERSE ? segment.length - 1 - step : step;
    const i64 row = segment.start + position;
    const i64 offset = row * batch->packs + member.pack;
    Row held;
    Aggregate aggregate = empty_aggregate();
    if (present) {
      read_row(batch, known, segment.index, position, row, member.pack, offset, &held);
      read_aggregate(&batch->operands, known, &held, position, step == 0, &aggregate);
    }
    Aggregate result = aggregate;
    ROLLED for (int turn = 0; turn < depth; ++turn) {
      if (member.team_row == turn) result = join(reached, aggregate);
      reached = of_row_before(result, depth);
    }
    if (present) {
      Results results;
      finish_row(&batch->operands, known, &held, position, result, &results);
      store_row(&batch->operands, offset, &results);
    }
  }
  return reached;
}

#endif

// Scans `steps` rows after the first `skipped`, which gave `*reached`, and returns their own
// aggregate. If it `stores` a scan that decays, it leaves the last row's result in the first
// thread's `*reached`. `depth` is DEPTH for a team's member, and 1 for a thread by itself.
INLINE Aggregate scan_rows(const Batch* batch, Segment segment, Member member, int depth,
                           i64 skipped, int steps, Aggregate* reached, bool stores) {
  Known known;
  begin_segment(&batch->operands, batch->packs, member.pack, segment.index, segment.length, &known);
  if (stores && skipped == 0 && is_writer(member)) {
    store_segment(&batch->operands, segment.index * batch->packs + member.pack, &known);
  }
  const Aggregate before = *reached;
  bool is_off = false;
  Aggregate blocks = empty_aggregate();
  Aggregate block = empty_aggregate();
  Aggregate base = before;  // Of all the rows before the block.
  const int stride = REVERSE ? -depth : depth;
  ROLLED for (int done = 0; done < steps; done += UNROLL * depth) {
    const int left = member.active ? steps - done - member.team_row : 0;
    const i64 step = skipped + done + member.team_row;
    const i64 position = REVERSE ? segment.length - 1 - step : step;
    const i64 row = segment.start + position;
    const i64 offset = row * batch->packs + member.pack;
    Row held[UNROLL];
    UNROLLED for (int i = 0; i < UNROLL; ++i) {
      if (i * depth >= left) break;
      read_row(batch, &known, segment.index, position + i * stride, row + i * stride, member.pack,
               offset + i * stride * batch->packs, &held[i]);
    }
    Aggregate aggregates[UNROLL];
    UNROLLED for (int i = 0; i < UNROLL; ++i) {
      aggregates[i] = empty_aggregate();
      if (i * depth < left) {
        read_aggregate(&batch->operands, &known, &held[i], position + i * stride,
                       i == 0 && step == 0, &aggregates[i]);
      }
    }
    UNROLLED for (int i = 0; i < UNROLL; ++i) {
      if (done + i * depth >= steps) break;
      Aggregate own = scan_team(aggregates[i], member.team_row, depth);
      if (depth < kScanBlock) own = join(block, own);
      block = of_last_row(own, depth);
      const Aggregate result = join(base, own);
#if DECAYS
      if (stores) {
        const Aggregate passed = of_row_before(result, depth);
        const Aggregate expected = join(member.team_row == 0 ? *reached : passed, aggregates[i]);
        is_off |= (i * depth < left) & differs(result, expected, aggregates[i], ROW_TOLERANCE);
        *reached = passed;
      }
#endif
      if (stores && i * depth < left) {
        Results results;
        finish_row(&batch->operands, &known, &held[i], position + i * stride, result, &results);
        store_row(&batch->operands, offset + i * stride * batch->packs, &results);
      }
      if ((done + (i + 1) * depth) % kScanBlock == 0) {
        blocks = join(blocks, block);
        base = join(before, blocks);
        block = empty_aggregate();
      }
    }
  }
#if DECAYS
  if (stores && any_in_team(is_off, depth)) {
    *reached = scan_in_turn(batch, segment, &known, member, depth, skipped, steps, before);
  }
#endif
  return join(blocks, block);
}

// `mediums` lists the medium segments. If it is null, teams are offered every segment.
KERNEL scan_segments(const SegmentShape shape, BUFFER(const i64, offsets),
                     BUFFER(const i64, mediums), OPERAND_PARAMETERS) {
  OPEN(const i64, offsets);
  OPEN(const i64, mediums);
  const Batch batch = BATCH(shape, offsets);
  Aggregate reached = empty_aggregate();
  const i64 team_blocks = divide_up(shape.teams, BLOCK_TEAMS);
  if (block_index() < team_blocks) {
    if (is_idle(&shape)) return;
    const Member member = member_of(&shape, team_index());
    const Segment segment = offered_in(offsets, shape.length, mediums, member.item);
    if (!is_medium(segment)) return;
    scan_rows(&batch, segment, member, DEPTH, 0, (int)segment.length, &reached, true);
    return;
  }
  const i64 thread = (block_index() - team_blocks) * kBlockThreads + thread_index();
  const i64 index = quotient(thread, shape.packs);
  if (index >= shape.count) return;
  const Segment segment = segment_at(&batch, index);
  if (segment.length > kShortRows) return;
  const Member alone = {index, thread - index * shape.packs.value, 0, true};
  scan_rows(&batch, segment, alone, 1, 0, (int)segment.length, &reached, true);
}

// Slots are laid out as (slot, pack). After them come as many flags, of which a segment uses its
// first slot's.
#define SLOT_AT(chunk) ((task.first_slot + (chunk)) * shape.packs.value + member.pack)
#define AGGREGATE_AT(chunk) aggregates[SLOT_AT(chunk)]
#define NEEDS_RESCAN ((GLOBAL u32*)(aggregates + shape.slots * shape.packs.value))[SLOT_AT(0)]

// The kernels on long segments begin alike.
#define OPEN_TASK(chunks_each)                                              \
  OPEN(const i64, offsets);                                                 \
  OPEN(const Task, tasks);                                                  \
  OPEN(Aggregate, aggregates);                                              \
  if (is_idle(&shape)) return;                                              \
  const Batch batch = BATCH(shape, offsets);                                \
  const Member member = member_of(&shape, team_index());                    \
  const Task task = task_at(tasks, shape.length, member.item, chunks_each); \
  if (is_unused(task)) return;                                              \
  const Segment segment = segment_at(&batch, task.segment)

#define TASK_PARAMETERS                                                            \
  const SegmentShape shape, BUFFER(const i64, offsets), BUFFER(const Task, tasks), \
      BUFFER(Aggregate, aggregates), OPERAND_PARAMETERS

KERNEL reduce_chunks(TASK_PARAMETERS) {
  OPEN_TASK(1);
  Aggregate reached = empty_aggregate();
  const Aggregate aggregate = scan_rows(&batch, segment, member, DEPTH, task.chunk * kChunkRows,
                                        rows_of_chunk(segment, task), &reached, false);
  if (is_writer(member)) AGGREGATE_AT(task.chunk) = aggregate;
  if (DECAYS && is_writer(member) && task.chunk == 0) NEEDS_RESCAN = 0;
}

KERNEL scan_aggregates(TASK_PARAMETERS) {
  OPEN_TASK(kMergeFan);
  const i64 end = smaller(divide_up(segment.length, kChunkRows), task.chunk + kMergeFan);
  Aggregate blocks = empty_aggregate();
  Aggregate block = empty_aggregate();
  ROLLED for (i64 first = task.chunk; first < end; first += DEPTH) {
    const i64 chunk = first + member.team_row;
    const bool present = member.active && chunk < end;
    Aggregate aggregate = empty_aggregate();
    if (present) aggregate = AGGREGATE_AT(chunk);
    aggregate = join(block, scan_team(aggregate, member.team_row, DEPTH));
    if (present) AGGREGATE_AT(chunk) = join(blocks, aggregate);
    block = of_last_row(aggregate, DEPTH);
    if ((first + DEPTH) % kScanBlock == 0) {
      blocks = join(blocks, block);
      block = empty_aggregate();
    }
  }
}

// The aggregate of a segment's first `chunks`: the last slot of each group among them. `slots` is
// the member's first, and they lie `packs` apart.
INLINE Aggregate aggregate_of_first(i64 chunks, GLOBAL const Aggregate* slots, i64 packs,
                                    int team_row) {
  Aggregate before = empty_aggregate();
  ROLLED for (i64 first = 0; first < chunks; first += DEPTH * kMergeFan) {
    const i64 group = first + team_row * kMergeFan;
    Aggregate aggregate = empty_aggregate();
    if (group < chunks) aggregate = slots[(smaller(group + kMergeFan, chunks) - 1) * packs];
    before = join(before, of_last_row(scan_team(aggregate, team_row, DEPTH), DEPTH));
  }
  return before;
}

KERNEL scan_chunks(TASK_PARAMETERS) {
  OPEN_TASK(1);
  Aggregate reached =
      aggregate_of_first(task.chunk, &AGGREGATE_AT(0), shape.packs.value, member.team_row);
  const Aggregate own = scan_rows(&batch, segment, member, DEPTH, task.chunk * kChunkRows,
                                  rows_of_chunk(segment, task), &reached, true);
#if DECAYS
  if ((task.chunk + 1) * kChunkRows >= segment.length) return;
  const Aggregate next =
      aggregate_of_first(task.chunk + 1, &AGGREGATE_AT(0), shape.packs.value, member.team_row);
  if (is_writer(member) && differs(next, reached, own, CHUNK_TOLERANCE)) NEEDS_RESCAN = 1;
#endif
}

#if DECAYS

// The team of a segment's first group does it all.
KERNEL rescan(TASK_PARAMETERS) {
  OPEN_TASK(kMergeFan);
  if (task.chunk > 0 || !any_in_team(member.active && NEEDS_RESCAN != 0, DEPTH)) return;
  Aggregate reached = empty_aggregate();
  ROLLED for (i64 done = 0; done < segment.length; done += kChunkRows) {
    scan_rows(&batch, segment, member, DEPTH, done, (int)smaller(segment.length - done, kChunkRows),
              &reached, true);
    if (DEPTH > 1) reached = shuffle_total(reached, lane_index() & (LANES - 1));
  }
}

#endif
