// The segment family, part 4: equal segments of width 1, as in a norm over a dense last axis.
//
// It gives the bits that the other parts would: row i of a chunk goes to accumulator i % kWarp, and
// the same trees reduce those and then the chunks. But a thread has STRIP_ROWS adjacent
// accumulators, whose rows it loads as one vector: a strip. So a warp takes STRIP_ROWS segments,
// which share the cost of its shuffles and of the arithmetic between passes.
//
// A thread holds all its STRIPS in registers. Those beyond the segment's end are computed too, and
// then dropped: with no branch between passes, the compiler keeps values rather than compute them
// again.

#define SEGMENT_THREADS (CHUNKS * kWarp / STRIP_ROWS)
#define CHUNK_THREADS (kWarp / STRIP_ROWS)

// Leaves every thread of a chunk with the totals of all its accumulators.
INLINE Totals fold_strips(int pass, Totals* totals) {
  UNROLLED for (int distance = 1; distance < STRIP_ROWS; distance *= 2) {
    UNROLLED for (int j = 0; j < STRIP_ROWS; j += 2 * distance) {
      combine(pass, &totals[j], totals[j + distance]);
    }
  }
  UNROLLED for (int distance = 1; distance < CHUNK_THREADS; distance *= 2) {
    combine_across_warp(pass, totals, distance);
  }
  return totals[0];
}

// As merge_chunks does. Each warp of the block has a chunk, and a strip is one row.
INLINE Totals merge_warps(int pass, LOCAL Totals* of_chunk, Totals own) {
  if (lane_index() == 0) of_chunk[warp_index()] = own;
  block_barrier();
  Totals totals = empty_totals();
  if (lane_index() < CHUNKS) combine(pass, &totals, of_chunk[lane_index()]);
  return fold_strips(pass, &totals);
}

KERNEL dense_segments(const i64 count, const i64 length, OPERAND_PARAMETERS) {
  SHARED Totals of_chunk[PASSES][CHUNKS];
  const Operands operands = {OPERAND_NAMES};
  const u32 member = (u32)thread_index() % SEGMENT_THREADS;
  const i64 wanted =
      block_index() * (kBlockThreads / SEGMENT_THREADS) + (u32)thread_index() / SEGMENT_THREADS;
  // Threads beyond the last segment must join shuffles, so they repeat it and store nothing.
  const bool stores = wanted < count;
  const i64 segment = smaller(wanted, count - 1);
  const i64 first = member / CHUNK_THREADS * kChunkRows + member % CHUNK_THREADS * STRIP_ROWS;
  const int left = (int)(length - first);
#define IS_INSIDE(i) ((i) < STRIPS_ALWAYS || (i) * kWarp < left)

  Known known;
  Strip held[STRIPS];
  ResultStrip stored[STRIPS];
  begin_segment(&operands, 1, 0, segment, length, &known);
  EACH_PASS {
    UNROLLED for (int i = 0; i < STRIPS; ++i) {
      load_strip(pass, &operands, segment, length, first + i * kWarp, IS_INSIDE(i), &held[i]);
    }
    if (CHUNKS > 1 && is_online(pass)) continue;
    const int work = CHUNKS > 1 ? joined(pass) : pass;
    Totals totals[STRIP_ROWS];
    UNROLLED for (int j = 0; j < STRIP_ROWS; ++j) totals[j] = empty_totals();
    UNROLLED for (int i = 0; i < STRIPS; ++i) {
      UNROLLED for (int j = 0; j < STRIP_ROWS; ++j) {
        Row row;
        Results results;
        Totals next = totals[j];
        pick_row(&held[i], j, &row);
        step_row(work, &operands, &known, &row, first + i * kWarp + j, &next, &results);
        if (IS_INSIDE(i)) totals[j] = next;
        if (is_last(pass)) put_results(&results, j, &stored[i]);
      }
    }
    if (reduces(pass)) {
      totals[0] = fold_strips(work, totals);
      if (CHUNKS > 1) totals[0] = merge_warps(work, of_chunk[pass], totals[0]);
    }
    end_pass(work, &operands, totals[0], &known);
  }
  if (!stores) return;
  UNROLLED for (int i = 0; i < STRIPS; ++i) {
    if (IS_INSIDE(i)) store_strip(&operands, segment * length + first + i * kWarp, &stored[i]);
  }
  if (member == 0) store_segment(&operands, segment, &known);
}
