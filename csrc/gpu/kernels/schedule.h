// Lists the medium segments of a batch, and the chunks and groups of its long ones.
//
// Warps claim room in the lists with integer atomics, so the order of the entries varies from run
// to run. No result depends on it: it only decides which team takes which piece, and a segment's
// slots are always consecutive.

// The whole warp writes the pieces of one long segment.
INLINE void list_pieces(i64 segment, i64 length, GLOBAL ScheduleCounts* counts,
                        GLOBAL Piece* chunks, GLOBAL Piece* groups) {
  const i64 count = divide_up(length, kChunkRows);
  i64 first_slot = 0;
  i64 first_group = 0;
  if (lane_index() == 0) {
    first_slot = claim(&counts->chunks, count);
    first_group = claim(&counts->groups, divide_up(count, kMergeFan));
  }
  first_slot = warp_shuffle(i64, first_slot, 0);
  first_group = warp_shuffle(i64, first_group, 0);
  ROLLED for (i64 chunk = lane_index(); chunk < count; chunk += kWarp) {
    const Piece piece = {segment, first_slot, chunk};
    chunks[first_slot + chunk] = piece;
    if (chunk % kMergeFan == 0) groups[first_group + chunk / kMergeFan] = piece;
  }
}

KERNEL build_schedule(const i64 count, BUFFER(const i64, offsets), BUFFER(ScheduleCounts, counts),
                      BUFFER(i64, mediums), BUFFER(Piece, chunks), BUFFER(Piece, groups)) {
  OPEN(const i64, offsets);
  OPEN(ScheduleCounts, counts);
  OPEN(i64, mediums);
  OPEN(Piece, chunks);
  OPEN(Piece, groups);
  const int lane = lane_index();
  const i64 first = (block_index() * kBlockThreads + thread_index() - lane) * kScheduleRounds;
  i64 lengths[kScheduleRounds];
  UNROLLED for (int round = 0; round < kScheduleRounds; ++round) {
    const i64 segment = first + round * kWarp + lane;
    lengths[round] = offsets[smaller(segment + 1, count)] - offsets[smaller(segment, count)];
  }

  u32 medium_lanes[kScheduleRounds];
  int medium_count = 0;
  UNROLLED for (int round = 0; round < kScheduleRounds; ++round) {
    const i64 length = lengths[round];
    medium_lanes[round] = warp_ballot(length > kShortRows && length <= kMediumRows);
    medium_count += count_ones(medium_lanes[round]);
    for (u32 lanes = warp_ballot(length > kMediumRows); lanes != 0; lanes &= lanes - 1) {
      const int owner = first_lane(lanes);
      const i64 segment = first + round * kWarp + owner;
      list_pieces(segment, warp_shuffle(i64, length, owner), counts, chunks, groups);
    }
  }
  if (medium_count == 0) return;

  i64 place = lane == 0 ? claim(&counts->mediums, medium_count) : 0;
  place = warp_shuffle(i64, place, 0);
  UNROLLED for (int round = 0; round < kScheduleRounds; ++round) {
    const u32 lanes = medium_lanes[round];
    if ((lanes >> lane & 1) != 0) {
      mediums[place + count_ones(lanes & ((1u << lane) - 1))] = first + round * kWarp + lane;
    }
    place += count_ones(lanes);
  }
}
