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
// The emitter provides Link, empty_link, join, shuffle_link, read_link and finish_row.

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

// Scans `steps` rows after the first `skipped`, which gave `before`, and returns their own link.
// `depth` is DEPTH for a team's member, and 1 for a thread by itself.
INLINE Link scan_rows(const Batch* batch, Segment segment, Member member, int depth, i64 skipped,
                      int steps, Link before, bool stores) {
  Known known;
  begin_segment(&batch->operands, batch->packs, member.pack, segment.index, segment.length, &known);
  if (stores && skipped == 0 && leads(member)) {
    store_segment(&batch->operands, segment.index * batch->packs + member.pack, &known);
  }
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
      if (stores && i * depth < left) {
        Results results;
        finish_row(&batch->operands, &known, &held[i], position + i * stride, join(base, own),
                   &results);
        store_row(&batch->operands, place + i * stride * batch->packs, &results);
      }
      if ((done + (i + 1) * depth) % kScanBlock == 0) {
        blocks = join(blocks, block);
        base = join(before, blocks);
        block = empty_link();
      }
    }
  }
  return join(blocks, block);
}

// `mediums` lists the medium segments. If it is null, teams are offered every segment.
KERNEL scan_segments(const SegmentShape shape, BUFFER(const i64, offsets),
                     BUFFER(const i64, mediums), OPERAND_PARAMETERS) {
  OPEN(const i64, offsets);
  OPEN(const i64, mediums);
  const Batch batch = BATCH(shape, offsets);
  const i64 team_blocks = divide_up(shape.teams, BLOCK_TEAMS);
  if (block_index() < team_blocks) {
    if (is_spare(&shape)) return;
    const Member member = member_of(&shape, team_index());
    const Segment segment = segment_at(&batch, mediums ? mediums[member.item] : member.item);
    if (!is_medium(segment)) return;
    scan_rows(&batch, segment, member, DEPTH, 0, (int)segment.length, empty_link(), true);
    return;
  }
  const i64 thread = (block_index() - team_blocks) * kBlockThreads + thread_index();
  const i64 index = quotient(thread, shape.packs);
  if (index >= shape.count) return;
  const Segment segment = segment_at(&batch, index);
  if (segment.length > kShortRows) return;
  const Member alone = {index, thread - index * shape.packs.value, 0, true};
  scan_rows(&batch, segment, alone, 1, 0, (int)segment.length, empty_link(), true);
}

// Slots are laid out as (slot, pack).
#define LINK_AT(chunk) links[(piece.first_slot + (chunk)) * shape.packs.value + member.pack]

// The three kernels on long segments begin alike.
#define OPEN_PIECE(chunks_each)                                                 \
  OPEN(const i64, offsets);                                                     \
  OPEN(const Piece, pieces);                                                    \
  OPEN(Link, links);                                                            \
  if (is_spare(&shape)) return;                                                 \
  const Batch batch = BATCH(shape, offsets);                                    \
  const Member member = member_of(&shape, team_index());                        \
  const Piece piece = piece_at(pieces, shape.length, member.item, chunks_each); \
  const Segment segment = segment_at(&batch, piece.segment)

#define PIECE_PARAMETERS                                                             \
  const SegmentShape shape, BUFFER(const i64, offsets), BUFFER(const Piece, pieces), \
      BUFFER(Link, links), OPERAND_PARAMETERS

KERNEL link_chunks(PIECE_PARAMETERS) {
  OPEN_PIECE(1);
  const Link link = scan_rows(&batch, segment, member, DEPTH, piece.chunk * kChunkRows,
                              rows_of_chunk(segment, piece), empty_link(), false);
  if (leads(member)) LINK_AT(piece.chunk) = link;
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

KERNEL scan_chunks(PIECE_PARAMETERS) {
  OPEN_PIECE(1);
  // The last slot of each group so far, counting only the chunks before this one.
  Link before = empty_link();
  ROLLED for (i64 first = 0; first < piece.chunk; first += DEPTH * kMergeFan) {
    const i64 group = first + member.strand * kMergeFan;
    Link link = empty_link();
    if (group < piece.chunk) link = LINK_AT(smaller(group + kMergeFan, piece.chunk) - 1);
    before = join(before, of_last_strand(scan_strands(link, member.strand, DEPTH), DEPTH));
  }
  scan_rows(&batch, segment, member, DEPTH, piece.chunk * kChunkRows, rows_of_chunk(segment, piece),
            before, true);
}
