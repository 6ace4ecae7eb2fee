// The segment family, for a Program that scans.
//
// A Link is what some consecutive rows do to a running total, and links join associatively. A team
// is a warp: it takes DEPTH rows at a time, and joins them with shuffles. A short segment, and on
// devices without warps any other, has a thread for each pack. So nothing here needs a barrier.
//
// Steps are counted from the end at which the scan starts. They join in blocks of kScanBlock, and
// blocks in chunks. That keeps a float32 sum accurate, in an order that depends on nothing but the
// width and the step. A long segment takes three launches: `link_chunks` leaves each chunk's link
// in its slot, `scan_links` scans each group of kMergeFan slots, and `scan_chunks` starts each
// chunk from the groups and the slot before it.
//
// If the scan DECAYS, a link may overflow or underflow where a loop over the rows would not. So
// each result is checked against the one before it, and the team takes its rows in turn if one is
// off. Each chunk's end is checked against the next one's start too, and if one is off a fourth
// launch, `rescan`, takes that segment's chunks in turn.
//
// The emitter provides Link, empty_link, join, shuffle_link, read_link and finish_row, and for a
// scan that decays, shuffle_total and differs.

enum { kScanBlock = 32 };

// Each strand's link, joined to those of the strands before it.
INLINE Link scan_strands(Link link, int strand, int depth) {
  UNROLLED for (int distance = 1; distance < DEPTH; distance *= 2) {
    if (distance >= depth) break;
    const Link earlier = shuffle_link(link, (lane_index() - distance * LANES) & (kWarp - 1));
    if (strand >= distance) link = join(earlier, link);
  }
  return link;
}

INLINE Link of_last_strand(Link link, int depth) {
  return depth > 1 ? shuffle_link(link, lane_index() | (kWarp - LANES)) : link;
}

#if DECAYS

// Rounding stays far below these shares of a result, except by chance where a sum cancels.
#define ROW_TOLERANCE (1.0f / 1024)
#define CHUNK_TOLERANCE (1.0f / 256)

INLINE bool any_in_team(bool holds, int depth) {
  return depth > 1 ? warp_ballot(holds) != 0 : holds;
}

// The first strand gets the last one's total.
INLINE Link of_strand_before(Link link, int depth) {
  return depth > 1 ? shuffle_total(link, (lane_index() - LANES) & (kWarp - 1)) : link;
}

// Scans rows as a loop would, after those that gave `reached`, and returns the last one's result.
// Only the first strand's `reached` and result count.
INLINE Link scan_in_turn(const Batch* batch, Segment segment, const Known* known, Member member,
                         int depth, i64 skipped, int steps, Link reached) {
  ROLLED for (int done = 0; done < steps; done += depth) {
    const bool present = member.active && done + member.strand < steps;
    const i64 step = skipped + done + member.strand;
    const i64 position = REVERSE ? segment.length - 1 - step : step;
    const i64 row = segment.start + position;
    const i64 place = row * batch->packs + member.pack;
    Row held;
    Link link = empty_link();
    if (present) {
      read_row(batch, known, segment.index, position, row, member.pack, place, &held);
      read_link(&batch->operands, known, &held, position, step == 0, &link);
    }
    Link result = link;
    ROLLED for (int turn = 0; turn < depth; ++turn) {
      if (member.strand == turn) result = join(reached, link);
      reached = of_strand_before(result, depth);
    }
    if (present) {
      Results results;
      finish_row(&batch->operands, known, &held, position, result, &results);
      store_row(&batch->operands, place, &results);
    }
  }
  return reached;
}

#endif

// Scans `steps` rows after the first `skipped`, which gave `*reached`, and returns their own link.
// If it `stores` a scan that decays, it leaves the last row's result in the first strand's
// `*reached`. `depth` is DEPTH for a team's member, and 1 for a thread by itself.
INLINE Link scan_rows(const Batch* batch, Segment segment, Member member, int depth, i64 skipped,
                      int steps, Link* reached, bool stores) {
  Known known;
  begin_segment(&batch->operands, batch->packs, member.pack, segment.index, segment.length, &known);
  if (stores && skipped == 0 && leads(member)) {
    store_segment(&batch->operands, segment.index * batch->packs + member.pack, &known);
  }
  const Link before = *reached;
  bool is_off = false;
  Link blocks = empty_link();
  Link block = empty_link();
  Link base = before;  // Of all the rows before the block.
  const int stride = REVERSE ? -depth : depth;
  ROLLED for (int done = 0; done < steps; done += UNROLL * depth) {
    const int left = member.active ? steps - done - member.strand : 0;
    const i64 step = skipped + done + member.strand;
    const i64 position = REVERSE ? segment.length - 1 - step : step;
    const i64 row = segment.start + position;
    const i64 place = row * batch->packs + member.pack;
    Row held[UNROLL];
    UNROLLED for (int i = 0; i < UNROLL; ++i) {
      if (i * depth >= left) break;
      read_row(batch, &known, segment.index, position + i * stride, row + i * stride, member.pack,
               place + i * stride * batch->packs, &held[i]);
    }
    Link links[UNROLL];
    UNROLLED for (int i = 0; i < UNROLL; ++i) {
      links[i] = empty_link();
      if (i * depth < left) {
        read_link(&batch->operands, &known, &held[i], position + i * stride, i == 0 && step == 0,
                  &links[i]);
      }
    }
    UNROLLED for (int i = 0; i < UNROLL; ++i) {
      if (done + i * depth >= steps) break;
      Link own = scan_strands(links[i], member.strand, depth);
      if (depth < kScanBlock) own = join(block, own);
      block = of_last_strand(own, depth);
      const Link result = join(base, own);
#if DECAYS
      if (stores) {
        const Link passed = of_strand_before(result, depth);
        const Link expected = join(member.strand == 0 ? *reached : passed, links[i]);
        is_off |= (i * depth < left) & differs(result, expected, links[i], ROW_TOLERANCE);
        *reached = passed;
      }
#endif
      if (stores && i * depth < left) {
        Results results;
        finish_row(&batch->operands, &known, &held[i], position + i * stride, result, &results);
        store_row(&batch->operands, place + i * stride * batch->packs, &results);
      }
      if ((done + (i + 1) * depth) % kScanBlock == 0) {
        blocks = join(blocks, block);
        base = join(before, blocks);
        block = empty_link();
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
  Link reached = empty_link();
  const i64 team_blocks = divide_up(shape.teams, BLOCK_TEAMS);
  if (block_index() < team_blocks) {
    if (is_spare(&shape)) return;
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
#define SLOT_AT(chunk) ((piece.first_slot + (chunk)) * shape.packs.value + member.pack)
#define LINK_AT(chunk) links[SLOT_AT(chunk)]
#define NEEDS_RESCAN ((GLOBAL u32*)(links + shape.slots * shape.packs.value))[SLOT_AT(0)]

// The kernels on long segments begin alike.
#define OPEN_PIECE(chunks_each)                                                 \
  OPEN(const i64, offsets);                                                     \
  OPEN(const Piece, pieces);                                                    \
  OPEN(Link, links);                                                            \
  if (is_spare(&shape)) return;                                                 \
  const Batch batch = BATCH(shape, offsets);                                    \
  const Member member = member_of(&shape, team_index());                        \
  const Piece piece = piece_at(pieces, shape.length, member.item, chunks_each); \
  if (is_unused(piece)) return;                                                 \
  const Segment segment = segment_at(&batch, piece.segment)

#define PIECE_PARAMETERS                                                             \
  const SegmentShape shape, BUFFER(const i64, offsets), BUFFER(const Piece, pieces), \
      BUFFER(Link, links), OPERAND_PARAMETERS

KERNEL link_chunks(PIECE_PARAMETERS) {
  OPEN_PIECE(1);
  Link reached = empty_link();
  const Link link = scan_rows(&batch, segment, member, DEPTH, piece.chunk * kChunkRows,
                              rows_of_chunk(segment, piece), &reached, false);
  if (leads(member)) LINK_AT(piece.chunk) = link;
  if (DECAYS && leads(member) && piece.chunk == 0) NEEDS_RESCAN = 0;
}

KERNEL scan_links(PIECE_PARAMETERS) {
  OPEN_PIECE(kMergeFan);
  const i64 end = smaller(divide_up(segment.length, kChunkRows), piece.chunk + kMergeFan);
  Link blocks = empty_link();
  Link block = empty_link();
  ROLLED for (i64 first = piece.chunk; first < end; first += DEPTH) {
    const i64 chunk = first + member.strand;
    const bool present = member.active && chunk < end;
    Link link = empty_link();
    if (present) link = LINK_AT(chunk);
    link = join(block, scan_strands(link, member.strand, DEPTH));
    if (present) LINK_AT(chunk) = join(blocks, link);
    block = of_last_strand(link, DEPTH);
    if ((first + DEPTH) % kScanBlock == 0) {
      blocks = join(blocks, block);
      block = empty_link();
    }
  }
}

// The link of a segment's first `chunks`: the last slot of each group among them. `slots` is the
// member's first, and they lie `packs` apart.
INLINE Link link_of_first(i64 chunks, GLOBAL const Link* slots, i64 packs, int strand) {
  Link before = empty_link();
  ROLLED for (i64 first = 0; first < chunks; first += DEPTH * kMergeFan) {
    const i64 group = first + strand * kMergeFan;
    Link link = empty_link();
    if (group < chunks) link = slots[(smaller(group + kMergeFan, chunks) - 1) * packs];
    before = join(before, of_last_strand(scan_strands(link, strand, DEPTH), DEPTH));
  }
  return before;
}

KERNEL scan_chunks(PIECE_PARAMETERS) {
  OPEN_PIECE(1);
  Link reached = link_of_first(piece.chunk, &LINK_AT(0), shape.packs.value, member.strand);
  const Link own = scan_rows(&batch, segment, member, DEPTH, piece.chunk * kChunkRows,
                             rows_of_chunk(segment, piece), &reached, true);
#if DECAYS
  if ((piece.chunk + 1) * kChunkRows >= segment.length) return;
  const Link next = link_of_first(piece.chunk + 1, &LINK_AT(0), shape.packs.value, member.strand);
  if (leads(member) && differs(next, reached, own, CHUNK_TOLERANCE)) NEEDS_RESCAN = 1;
#endif
}

#if DECAYS

// The team of a segment's first group does it all.
KERNEL rescan(PIECE_PARAMETERS) {
  OPEN_PIECE(kMergeFan);
  if (piece.chunk > 0 || !any_in_team(member.active && NEEDS_RESCAN != 0, DEPTH)) return;
  Link reached = empty_link();
  ROLLED for (i64 done = 0; done < segment.length; done += kChunkRows) {
    scan_rows(&batch, segment, member, DEPTH, done, (int)smaller(segment.length - done, kChunkRows),
              &reached, true);
    if (DEPTH > 1) reached = shuffle_total(reached, lane_index() & (LANES - 1));
  }
}

#endif
