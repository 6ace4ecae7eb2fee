// The segment family, part 3: long segments, a launch for each pass.
//
// A long segment is cut into chunks counted from its own start, and has a run of slots, one for
// each chunk. `pass_chunks` gives each column tile of each chunk a team, which leaves its partial
// totals in the chunk's slot. `merge_chunks` then folds every kMergeFan slots into the first of
// them. It runs again with a stride kMergeFan times as large until the segment's first slot holds
// its totals, where the later passes read them. So sums are blocked at every level, and use no
// atomics.
//
// An online pass (see online_softmax.h) has no launch. The pass before it, n, does the work of
// both, which the emitter's functions know as the pass ~n.

// Each launch starts where the one before it ended, on rows that are still in cache.
INLINE bool runs_backward(int pass) {
  return ((pass - count_ones(ONLINE_PASSES & ((1u << pass) - 1))) & 1) != 0;
}

// Where a member's totals lie among the partials, which are laid out as (pass, slot, pack).
INLINE i64 partial_index(const SegmentShape* shape, int pass, i64 slot, Member member) {
  return (pass * shape->slots + slot) * shape->packs.value + member.pack;
}

// Recomputes what is known of a segment once `passes` of its passes have ended.
INLINE void resume_segment(const Batch* batch, const SegmentShape* shape,
                           GLOBAL const Totals* partials, Segment segment, Task task, Member member,
                           int passes, Known* known) {
  begin_segment(&batch->operands, batch->packs, member.pack, segment.index, segment.length, known);
  UNROLLED for (int pass = 0; pass < REDUCING_PASSES; ++pass) {
    if (pass >= passes) break;
    if (is_online(pass)) continue;
    end_pass(joined(pass), &batch->operands,
             partials[partial_index(shape, pass, task.first_slot, member)], known);
  }
}

PASS_KERNEL pass_chunks(const SegmentShape shape, BUFFER(const i64, offsets),
                        BUFFER(const Task, chunks), BUFFER(Totals, partials), OPERAND_PARAMETERS) {
  OPEN(const i64, offsets);
  OPEN(const Task, chunks);
  OPEN(Totals, partials);
  SHARED Exchange exchange;
  const Batch batch = BATCH(shape, offsets);
  if (is_idle(&shape)) return;
  const i64 team = runs_backward((int)shape.pass) ? shape.teams - 1 - team_index() : team_index();
  const Member member = member_of(&shape, team);
  const Task task = task_at(chunks, shape.length, member.item, 1);
  if (is_unused(task)) return;
  const Segment segment = segment_at(&batch, task.segment);
  const Walk walk =
      team_walk(member, segment, task.chunk * kChunkRows, rows_of_chunk(segment, task));

  ONE_PASS(shape.pass) {
    if (HAS_WARPS && is_online(pass)) break;  // Never launched, so it needs no copy.
    Known known;
    Row held[UNROLL];
    resume_segment(&batch, &shape, partials, segment, task, member, pass, &known);
    const Totals totals = run_pass(joined(pass), &batch, walk, false, held, &known, &exchange);
    if (reduces(pass)) {
      const i64 slot = task.first_slot + task.chunk;
      if (is_writer(member)) partials[partial_index(&shape, pass, slot, member)] = totals;
    } else if (task.chunk == 0 && is_writer(member)) {
      store_segment(&batch.operands, segment.index * batch.packs + member.pack, &known);
    }
  }
  rejoin_block();
}

KERNEL merge_chunks(const SegmentShape shape, BUFFER(const i64, offsets),
                    BUFFER(const Task, groups), BUFFER(Totals, partials), OPERAND_PARAMETERS) {
  OPEN(const i64, offsets);
  OPEN(const Task, groups);
  OPEN(Totals, partials);
  SHARED Exchange exchange;
  const Batch batch = BATCH(shape, offsets);
  if (is_idle(&shape)) return;
  const Member member = member_of(&shape, team_index());
  const Task task = task_at(groups, shape.length, member.item, kMergeFan);
  if (is_unused(task)) return;
  const Segment segment = segment_at(&batch, task.segment);
  const i64 chunks = divide_up(segment.length, kChunkRows);
  const i64 reach = shape.stride * kMergeFan;  // A power of two.
  if (shape.stride >= chunks || (task.chunk & (reach - 1)) != 0) return;
  const i64 left = member.active ? divide_up(chunks - task.chunk, shape.stride) : 0;
  const int covered = (int)smaller(left, kMergeFan);
  const i64 slot = task.first_slot + task.chunk;

  ONE_PASS(shape.pass) {
    if (HAS_WARPS && (is_online(pass) || !reduces(pass))) break;
    Totals totals[ACCUMULATORS];
    for (int accumulator = 0; accumulator < ACCUMULATORS; ++accumulator) {
      totals[accumulator] = empty_totals();
#pragma unroll MERGE_UNROLL
      for (int i = member.team_row + accumulator; i < covered; i += TEAM_ACCUMULATORS) {
        combine(joined(pass), &totals[accumulator],
                partials[partial_index(&shape, pass, slot + i * shape.stride, member)]);
      }
    }
    fold_team(joined(pass), &exchange, totals);
    if (!is_writer(member)) continue;
    partials[partial_index(&shape, pass, slot, member)] = totals[0];
    if (is_last(is_online(pass + 1) ? pass + 1 : pass) && reach >= chunks) {
      Known known;
      resume_segment(&batch, &shape, partials, segment, task, member, PASSES, &known);
      store_segment(&batch.operands, segment.index * batch.packs + member.pack, &known);
    }
  }
  rejoin_block();
}
