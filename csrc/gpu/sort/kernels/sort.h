// The sort family: each segment's order, or with KEYS_ONLY its sorted keys.
//
// In a short segment, a key's rank is the count of those that go before it. Any other segment takes
// an LSD radix sort, which leaves out the digits that all its keys share.
//
// A medium segment takes all its passes in one launch. The long ones are in long_sort.h.
//
// The emitter provides STAGES if a tile fits in shared memory.

#define shuffle_key(type, key, lane) warp_shuffle(type, key, lane)  // Expands KEY first.

INLINE void rank_rows(const SortShape* shape, const SortMemory* memory, int rows) {
  GLOBAL const Key* const keys = memory->keys;
  ROLLED for (int first = 0; first < rows; first += kWarp) {
    const int own = first + lane_index();
    const Key key = own < rows ? ordered(shape, keys[own]) : 0;
    int rank = 0;
    ROLLED for (int other = 0; other < rows; ++other) {
      const Key its = HAS_WARPS ? shuffle_key(KEY, key, other) : ordered(shape, keys[other]);
      rank += its < key || (its == key && other < own) ? 1 : 0;
    }
    if (own < rows) put_result(shape, memory, rank, keys[own], own);
  }
}

INLINE void counts_to_offsets(LOCAL u32* counts) {
  LOCAL u32* const own = counts + lane_index() * (kDigits / kWarp);
  u32 sum = 0;
  UNROLLED for (int i = 0; i < kDigits / kWarp; ++i) sum += own[i];
  u32 offset = (u32)scan_warp(sum) - sum;
  UNROLLED for (int i = 0; i < kDigits / kWarp; ++i) {
    const u32 count = own[i];
    own[i] = offset;
    offset += count;
  }
  warp_barrier();
}

INLINE void sort_in_warp(const SortShape* shape, const SortMemory* memory, int rows,
                         LOCAL u32* counts) {
  Key differing = 0;
  for (int row = lane_index(); row < rows; row += kWarp) {
    differing |= differences(shape, memory->keys[row], memory->keys[0]);
  }
  const u32 needed = needed_passes(shape, differing);
  ROLLED for (u32 left = needed; left != 0; left &= left - 1) {
    const int pass = first_lane(left);
    const RadixPass radix = radix_pass(shape, memory, needed, pass);
    clear_counts(counts);
    for (int row = lane_index(); row < rows; row += kWarp) {
      atomic_add(counts + digit_in(ordered(shape, radix.from_keys[row]), pass), 1u);
    }
    warp_barrier();
    counts_to_offsets(counts);
    scatter_rows(shape, memory, &radix, pass, 0, rows, counts);
  }
}

#define SORT_PARAMETERS                                                                           \
  const SortShape shape, BUFFER(const i64, offsets), BUFFER(const Key, keys), BUFFER(Key, spare), \
      BUFFER(Key, sorted), BUFFER(u32, positions), BUFFER(i64, order)

#define MEMORY_OF(segment)                                                    \
  {START(const Key, keys) + segment.start, START(Key, spare) + segment.start, \
   START(Key, sorted) + segment.start, START(u32, positions) + segment.start, \
   START(i64, order) + segment.start}

// The first warps take a medium segment each: those that `mediums` lists, or if it is null any. The
// others take kWarp segments each, for the short ones among them.
KERNEL sort_segments(SORT_PARAMETERS, BUFFER(const i64, mediums)) {
  SHARED u32 counts[kBlockWarps * kDigits];
  OPEN(const i64, offsets);
  OPEN(const i64, mediums);
  const i64 warp = block_index() * kBlockWarps + warp_index();
  if (warp < shape.warps) {
    const Segment segment = offered_in(offsets, shape.length, mediums, warp);
    if (!is_medium(segment) || (STAGES && segment.length > shape.warp_rows)) return;
    const SortMemory memory = MEMORY_OF(segment);
    sort_in_warp(&shape, &memory, (int)segment.length, counts + warp_index() * kDigits);
    return;
  }
  const i64 first = (warp - shape.warps) * kWarp;
  ROLLED for (i64 index = first; index < smaller(first + kWarp, shape.count); ++index) {
    const Segment segment = segment_in(offsets, shape.length, index);
    const SortMemory memory = MEMORY_OF(segment);
    if (segment.length <= kShortRows) rank_rows(&shape, &memory, (int)segment.length);
  }
}

#if STAGES
// A block takes each medium segment that is too long for a warp, and holds it for all the passes.
RESIDENT_KERNEL(4) sort_in_blocks(SORT_PARAMETERS, BUFFER(const i64, mediums)) {
  SHARED BlockRoom room;
  SHARED u32 needed;
  OPEN(const i64, offsets);
  OPEN(const i64, mediums);
  const Segment segment = offered_in(offsets, shape.length, mediums, block_index());
  if (!is_medium(segment) || segment.length <= shape.warp_rows) return;
  const SortMemory memory = MEMORY_OF(segment);
  const RadixPass radix = radix_pass(&shape, &memory, 1, 0);
  Held held;
  hold_rows(&held, &radix, 0, (int)segment.length, (int)divide_up(segment.length, kBlockThreads),
            kMediumRows / kBlockThreads);
  const Key first = *memory.keys;
  Key differing = 0;
  FOR_HELD(i, &held) differing |= differences(&shape, held.keys[i], first);
  const u32 needed_here = needed_passes(&shape, differing);
  if (thread_index() == 0) needed = 0;
  block_barrier();
  if (lane_index() == 0) atomic_or(&needed, needed_here);
  block_barrier();
  ROLLED for (u32 left = needed; left != 0; left &= left - 1) {
    sort_held(&shape, &held, first_lane(left), &room);
  }
  FOR_HELD(i, &held) {
    const int row = held_row(&held, i);
    if (row < held.rows) put_result(&shape, &memory, row, held.keys[i], held.positions[i]);
  }
  rejoin_block();
}
#endif

// Where the keys from `key` up start.
INLINE i64 first_from(GLOBAL const Key* sorted, i64 count, i64 key) {
  i64 low = 0;
  while (low < count) {
    const i64 middle = low + (count - low) / 2;
    if (sorted[middle] < (Key)key) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

KERNEL measure_groups(const SortShape shape, BUFFER(const Key, sorted), BUFFER(i64, sizes)) {
  OPEN(const Key, sorted);
  OPEN(i64, sizes);
  const i64 group = block_index() * kBlockThreads + thread_index();
  if (group >= shape.groups) return;
  sizes[group] =
      first_from(sorted, shape.length, group + 1) - first_from(sorted, shape.length, group);
}
