// Lists the medium segments of a batch, and the chunks and groups of its long ones.
//
// Warps claim room in the lists with integer atomics, so the order of the entries varies from run
// to run. No result depends on it: it only decides which team takes which task, and a segment's
// slots are always consecutive.
//
// Where the host doesn't read the counts back, it launches a team for every entry that there is
// room for. The lists are then cleared first, and a team that gets an entry of -1 leaves at once.

// `thread` is one of `threads` that share the work.
INLINE void clear_lists(ScheduleCounts room, GLOBAL i64* schedule, i64 thread, i64 threads) {
  const i64 count_words = sizeof(ScheduleCounts) / 8;
  const i64 words = count_words + room.mediums + (room.chunks + room.groups) * (sizeof(Task) / 8);
  ROLLED for (i64 i = thread; i < words; i += threads) schedule[i] = i < count_words ? 0 : -1;
}

KERNEL clear_schedule(const ScheduleCounts room, const i64 threads, BUFFER(i64, schedule)) {
  OPEN(i64, schedule);
  clear_lists(room, schedule, block_index() * kBlockThreads + thread_index(), threads);
}

// The whole warp writes the tasks of one long segment.
INLINE void list_tasks(i64 segment, i64 length, GLOBAL ScheduleCounts* counts, GLOBAL Task* chunks,
                       GLOBAL Task* groups) {
  const i64 count = divide_up(length, kChunkRows);
  i64 first_slot = 0;
  i64 first_group = 0;
  if (lane_index() == 0) {
    first_slot = fetch_add(&counts->chunks, count);
    first_group = fetch_add(&counts->groups, divide_up(count, kMergeFan));
  }
  first_slot = warp_shuffle(i64, first_slot, 0);
  first_group = warp_shuffle(i64, first_group, 0);
  ROLLED for (i64 chunk = lane_index(); chunk < count; chunk += kWarp) {
    const Task task = {segment, first_slot, chunk};
    chunks[first_slot + chunk] = task;
    if (chunk % kMergeFan == 0) groups[first_group + chunk / kMergeFan] = task;
  }
}

// Lists the `part`th run of kBlockThreads * kScheduleRounds segments. With no room for medium
// ones, it leaves them out.
INLINE void list_segments(i64 part, i64 count, ScheduleCounts room, GLOBAL const i64* offsets,
                          GLOBAL i64* schedule) {
  GLOBAL ScheduleCounts* const counts = (GLOBAL ScheduleCounts*)schedule;
  GLOBAL i64* const mediums = (GLOBAL i64*)(counts + 1);
  GLOBAL Task* const chunks = (GLOBAL Task*)(mediums + room.mediums);
  GLOBAL Task* const groups = chunks + room.chunks;
  const int lane = lane_index();
  const i64 first = (part * kBlockThreads + thread_index() - lane) * kScheduleRounds;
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
      list_tasks(segment, warp_shuffle(i64, length, owner), counts, chunks, groups);
    }
  }
  if (medium_count == 0 || room.mediums == 0) return;

  i64 next = lane == 0 ? fetch_add(&counts->mediums, medium_count) : 0;
  next = warp_shuffle(i64, next, 0);
  UNROLLED for (int round = 0; round < kScheduleRounds; ++round) {
    const u32 lanes = medium_lanes[round];
    if ((lanes >> lane & 1) != 0) {
      mediums[next + count_ones(lanes & ((1u << lane) - 1))] = first + round * kWarp + lane;
    }
    next += count_ones(lanes);
  }
}

KERNEL build_schedule(const i64 count, const ScheduleCounts room, BUFFER(const i64, offsets),
                      BUFFER(i64, schedule)) {
  OPEN(const i64, offsets);
  OPEN(i64, schedule);
  list_segments(block_index(), count, room, offsets, schedule);
}
