// The sort family: each segment's order, or with KEYS_ONLY its sorted keys.
//
// A key becomes an unsigned integer with the same order. In a short segment, its rank is the count
// of those that go before it. Any other segment takes an LSD radix sort: a warp counts the digits
// of its rows, turns the counts into offsets, and then takes the rows in order, with ballots to
// tell which lanes have the same digit. That is stable.
//
// A medium segment takes all its passes in one launch. A long one has a block for each chunk, and
// for each pass a launch to count and one to scatter. The counts are laid out as (segment, digit,
// chunk), so their running sum, which the host has taken in between, gives the offsets.
//
// The emitter provides KEY, KEYS_ONLY, DIGIT_BITS, and STAGES if a chunk fits in shared memory.

typedef KEY Key;
#define shuffle_key(type, key, lane) warp_shuffle(type, key, lane)  // Expands KEY first.

enum { kDigits = 1 << DIGIT_BITS, kBlockWarps = kBlockThreads / kWarp };

// An item keeps its key's own bits, which tell -0 from 0 and one NaN from another.
#if KEYS_ONLY
typedef Key Result;
typedef struct {
  Key key;
} Item;
#else
typedef i64 Result;
typedef struct ALIGNED(2 * sizeof(Key)) {
  Key key;
  Key position;
} Item;
#endif

INLINE Key ordered(const SortShape* shape, Key bits) {
  const Key top = (Key)1 << (8 * sizeof(Key) - 1);
  const Key infinity = (Key)(sizeof(Key) == 4 ? 0x7f800000UL : 0x7ff0000000000000UL);
  const Key size = bits & ~top;
  const Key of_float = size > infinity ? ~(Key)0 : bits == size ? top + size : top - size;
  return (shape->is_float ? of_float : bits ^ (Key)shape->sign) ^ (Key)shape->flip;
}

// One pass over some rows of a segment. The pointers are to the segment's start.
typedef struct {
  GLOBAL const Key* keys;
  GLOBAL const Item* from;  // Not read in the first pass,
  GLOBAL Item* to;          // nor this written in the last.
  GLOBAL Result* results;
  i64 first;
  int rows;
  int pass;
} RadixPass;

// The passes write two copies of the batch in turn. Both are in `items`, except that keys alone,
// whose passes are even in number, have the results as their second.
INLINE RadixPass pass_over(const SortShape* shape, GLOBAL const i64* offsets, Segment segment,
                           int pass, GLOBAL const Key* keys, GLOBAL Item* items,
                           GLOBAL Result* results) {
  const i64 total = offsets ? offsets[shape->count] : shape->count * shape->length;
  GLOBAL Item* const second = KEYS_ONLY ? (GLOBAL Item*)results : items + total;
  const RadixPass radix = {keys + segment.start,
                           (pass & 1 ? items : second) + segment.start,
                           (pass & 1 ? second : items) + segment.start,
                           results + segment.start,
                           0,
                           (int)smaller(segment.length, kMediumRows),
                           pass};
  return radix;
}

INLINE Key key_at(const RadixPass* radix, int row) {
  if (row >= radix->rows) return 0;
  return radix->pass == 0 ? radix->keys[radix->first + row] : radix->from[radix->first + row].key;
}

INLINE int digit_of(const SortShape* shape, const RadixPass* radix, Key key) {
  return (int)(ordered(shape, key) >> (radix->pass * DIGIT_BITS)) & (kDigits - 1);
}

// Moves a row, which has this key, to `offset` in the segment.
INLINE void move_row(const SortShape* shape, const RadixPass* radix, int row, Key key, u32 offset) {
#if KEYS_ONLY
  radix->to[offset].key = key;
#else
  const i64 at = radix->first + row;
  const Item item = {key, radix->pass == 0 ? (Key)at : radix->from[at].position};
  if (radix->pass + 1 < shape->passes) {
    radix->to[offset] = item;
  } else {
    radix->results[offset] = (i64)item.position;
  }
#endif
}

// A lane's row, matched with the others by digit. A lane beyond the last row has no peers.
typedef struct {
  int digit;
  u32 peers;  // The lanes with the same digit, itself among them.
} DigitMatch;

INLINE DigitMatch match_digits(const SortShape* shape, const RadixPass* radix, int row, Key key) {
  const bool present = row < radix->rows;
  DigitMatch match = {digit_of(shape, radix, key), warp_ballot(present)};
  UNROLLED for (int bit = 0; bit < (HAS_WARPS ? DIGIT_BITS : 0); ++bit) {
    const bool is_set = (match.digit >> bit & 1) != 0;
    const u32 lanes = warp_ballot(is_set);
    match.peers &= is_set ? lanes : ~lanes;
  }
  if (!present) match.peers = 0;
  return match;
}

// The first of each digit's lanes adds them all.
INLINE void tally(DigitMatch match, LOCAL u32* counts) {
  if (match.peers != 0 && first_lane(match.peers) == lane_index()) {
    counts[match.digit] += (u32)count_ones(match.peers);
  }
  warp_barrier();
}

// Tallies, and returns what the lane's digit had counted before its row.
INLINE u32 claim(DigitMatch match, LOCAL u32* counts) {
  const u32 before = counts[match.digit] + count_ones(match.peers & ((1u << lane_index()) - 1));
  warp_barrier();
  tally(match, counts);
  return before;
}

INLINE void clear_counts(LOCAL u32* counts) {
  for (int digit = lane_index(); digit < kDigits; digit += kWarp) counts[digit] = 0;
  warp_barrier();
}

INLINE void count_digits(const SortShape* shape, const RadixPass* radix, LOCAL u32* counts) {
  clear_counts(counts);
  ROLLED for (int done = 0; done < radix->rows; done += kWarp) {
    const int row = done + lane_index();
    tally(match_digits(shape, radix, row, key_at(radix, row)), counts);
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

INLINE void scatter_rows(const SortShape* shape, const RadixPass* radix, LOCAL u32* offsets) {
  ROLLED for (int done = 0; done < radix->rows; done += kWarp) {
    const int row = done + lane_index();
    const Key key = key_at(radix, row);
    const u32 offset = claim(match_digits(shape, radix, row, key), offsets);
    if (row < radix->rows) move_row(shape, radix, row, key, offset);
  }
  warp_barrier();
}

INLINE void rank_rows(const SortShape* shape, GLOBAL const Key* keys, int rows,
                      GLOBAL Result* results) {
  ROLLED for (int first = 0; first < rows; first += kWarp) {
    const int own = first + lane_index();
    const Key key = own < rows ? ordered(shape, keys[own]) : 0;
    int rank = 0;
    ROLLED for (int other = 0; other < rows; ++other) {
      const Key its = HAS_WARPS ? shuffle_key(KEY, key, other) : ordered(shape, keys[other]);
      rank += its < key || (its == key && other < own) ? 1 : 0;
    }
    if (own < rows) results[rank] = KEYS_ONLY ? (Result)keys[own] : (Result)own;
  }
}

#define SORT_PARAMETERS                                                                            \
  const SortShape shape, BUFFER(const i64, offsets), BUFFER(const Key, keys), BUFFER(Item, items), \
      BUFFER(Result, results)

#define OPEN_SORT                           \
  SHARED u32 counts[kBlockWarps * kDigits]; \
  OPEN(const i64, offsets);                 \
  OPEN(const Key, keys);                    \
  OPEN(Item, items);                        \
  OPEN(Result, results);                    \
  LOCAL u32* const own = counts + warp_index() * kDigits

// The first warps take a medium segment each: those that `mediums` lists, or if it is null any. The
// others take kWarp segments each, for the short ones among them.
KERNEL sort_segments(SORT_PARAMETERS, BUFFER(const i64, mediums)) {
  OPEN_SORT;
  OPEN(const i64, mediums);
  const i64 warp = block_index() * kBlockWarps + warp_index();
  if (warp < shape.warps) {
    const Segment segment = offered_in(offsets, shape.length, mediums, warp);
    if (!is_medium(segment) || (KEYS_ONLY && STAGES && segment.length > kWarpSortRows)) return;
    ROLLED for (int pass = 0; pass < shape.passes; ++pass) {
      const RadixPass radix = pass_over(&shape, offsets, segment, pass, keys, items, results);
      count_digits(&shape, &radix, own);
      counts_to_offsets(own);
      scatter_rows(&shape, &radix, own);
    }
    return;
  }
  const i64 first = (warp - shape.warps) * kWarp;
  ROLLED for (i64 index = first; index < smaller(first + kWarp, shape.count); ++index) {
    const Segment segment = segment_in(offsets, shape.length, index);
    if (segment.length > kShortRows) continue;
    rank_rows(&shape, keys + segment.start, (int)segment.length, results + segment.start);
  }
}

// A chunk's warps take a run of its rows each, and each thread holds kHeldRows of those.
enum { kHeldRows = (kChunkRows + kBlockThreads - 1) / kBlockThreads };

#if HAS_WARPS
#define FOR_HELD(i) UNROLLED for (int i = 0; i < kHeldRows; ++i)
#else
#define FOR_HELD(i) ROLLED for (int i = 0; i < kHeldRows; ++i)
#endif

// Fewer than a chunk's rows are spread over all the warps too.
INLINE int held_row(const RadixPass* radix, int i) {
  const int each = (radix->rows + kBlockThreads - 1) / kBlockThreads;
  return i < each ? (warp_index() * each + i) * kWarp + lane_index() : kChunkRows;
}

// Sorts the rows that a block holds by their digit, into shared memory. `starts` gets the slot at
// which each digit starts, and without KEYS_ONLY `staged_rows` the row that each slot came from.
INLINE void stage_rows(const SortShape* shape, const RadixPass* radix, const Key* held,
                       LOCAL u32* counts, LOCAL u32* starts, LOCAL Key* staged_keys,
                       LOCAL u16* staged_rows) {
  LOCAL u32* const own = counts + warp_index() * kDigits;
  u32 ranks[kHeldRows];  // Among the warp's rows with the same digit.
  clear_counts(own);
  FOR_HELD(i) {
    if (i * kBlockThreads >= radix->rows) continue;
    ranks[i] = claim(match_digits(shape, radix, held_row(radix, i), held[i]), own);
  }
  block_barrier();
  for (int digit = thread_index(); digit < kDigits; digit += kBlockThreads) {
    u32 before = 0;
    for (int warp = 0; warp < kBlockWarps; ++warp) {
      const u32 count = counts[warp * kDigits + digit];
      counts[warp * kDigits + digit] = before;
      before += count;
    }
    starts[digit] = before;
  }
  block_barrier();
  if (warp_index() == 0) counts_to_offsets(starts);
  block_barrier();
  FOR_HELD(i) {
    if (held_row(radix, i) >= radix->rows) continue;
    const int digit = digit_of(shape, radix, held[i]);
    const u32 slot = starts[digit] + own[digit] + ranks[i];
    staged_keys[slot] = held[i];
    if (!KEYS_ONLY) staged_rows[slot] = (u16)held_row(radix, i);
  }
  block_barrier();
}

#if KEYS_ONLY && STAGES
// A block takes each medium segment of more than kWarpSortRows, which stays in shared memory for
// all the passes.
KERNEL sort_in_blocks(SORT_PARAMETERS, BUFFER(const i64, mediums)) {
  SHARED Key staged_keys[kChunkRows];
  SHARED u32 starts[kDigits];
  OPEN_SORT;
  OPEN(const i64, mediums);
  const Segment segment = offered_in(offsets, shape.length, mediums, block_index());
  if (!is_medium(segment) || segment.length <= kWarpSortRows) return;
  RadixPass radix = pass_over(&shape, offsets, segment, 0, keys, items, results);
  Key held[kHeldRows];
  FOR_HELD(i) held[i] = key_at(&radix, held_row(&radix, i));
  ROLLED for (; radix.pass < shape.passes; ++radix.pass) {
    stage_rows(&shape, &radix, held, counts, starts, staged_keys, 0);
    FOR_HELD(i) {
      if (held_row(&radix, i) < radix.rows) held[i] = staged_keys[held_row(&radix, i)];
    }
  }
  FOR_HELD(i) {
    if (held_row(&radix, i) < radix.rows) radix.results[held_row(&radix, i)] = held[i];
  }
}
#endif

// Digit d of the chunk has the entry `entry + d * chunks` among all the counts.
#define OPEN_CHUNK                                                                              \
  OPEN_SORT;                                                                                    \
  OPEN(const Task, tasks);                                                                      \
  const Task task = task_at(tasks, shape.length, block_index(), 1);                             \
  if (is_unused(task)) return;                                                                  \
  const Segment segment = segment_in(offsets, shape.length, task.segment);                      \
  const i64 chunks = divide_up(segment.length, kChunkRows);                                     \
  const i64 entry = task.first_slot * kDigits + task.chunk;                                     \
  RadixPass radix = pass_over(&shape, offsets, segment, (int)shape.pass, keys, items, results); \
  radix.first = task.chunk * kChunkRows;                                                        \
  radix.rows = rows_of_chunk(segment, task)

KERNEL count_chunks(SORT_PARAMETERS, BUFFER(const Task, tasks), BUFFER(i64, all_counts)) {
  OPEN_CHUNK;
  OPEN(i64, all_counts);
  Key held[kHeldRows];
  FOR_HELD(i) held[i] = key_at(&radix, held_row(&radix, i));
  clear_counts(own);
  FOR_HELD(i) tally(match_digits(&shape, &radix, held_row(&radix, i), held[i]), own);
  block_barrier();
  for (int digit = thread_index(); digit < kDigits; digit += kBlockThreads) {
    u32 count = 0;
    for (int warp = 0; warp < kBlockWarps; ++warp) count += counts[warp * kDigits + digit];
    all_counts[entry + digit * chunks] = count;
  }
}

#if STAGES
// The chunk is first sorted by its digit in shared memory, so that neighboring threads write
// neighboring rows.
KERNEL scatter_chunks(SORT_PARAMETERS, BUFFER(const Task, tasks), BUFFER(const i64, sums)) {
  SHARED Key staged_keys[kChunkRows];
  SHARED u16 staged_rows[KEYS_ONLY ? 1 : kChunkRows];
  SHARED u32 in_chunk[kDigits];  // Where each digit starts.
  SHARED u32 in_segment[kDigits];
  OPEN_CHUNK;
  OPEN(const i64, sums);
  Key held[kHeldRows];
  FOR_HELD(i) held[i] = key_at(&radix, held_row(&radix, i));
  for (int digit = thread_index(); digit < kDigits; digit += kBlockThreads) {
    in_segment[digit] = (u32)(sums[entry + digit * chunks] - sums[entry - task.chunk]);
  }
  stage_rows(&shape, &radix, held, counts, in_chunk, staged_keys, staged_rows);
  FOR_HELD(i) {
    const int slot = i * kBlockThreads + thread_index();
    if (slot >= radix.rows) continue;
    const Key key = staged_keys[slot];
    const int digit = digit_of(&shape, &radix, key);
    move_row(&shape, &radix, KEYS_ONLY ? 0 : staged_rows[slot], key,
             in_segment[digit] + (slot - in_chunk[digit]));
  }
}
#else
// One warp moves each row straight to its place.
KERNEL scatter_chunks(SORT_PARAMETERS, BUFFER(const Task, tasks), BUFFER(const i64, sums)) {
  OPEN_CHUNK;
  OPEN(const i64, sums);
  if (warp_index() != 0) return;
  for (int digit = lane_index(); digit < kDigits; digit += kWarp) {
    own[digit] = (u32)(sums[entry + digit * chunks] - sums[entry - task.chunk]);
  }
  warp_barrier();
  scatter_rows(&shape, &radix, own);
}
#endif

// Where the keys from `key` up start in the order.
INLINE i64 first_from(GLOBAL const Key* keys, GLOBAL const i64* order, i64 low, i64 high, i64 key) {
  while (low < high) {
    const i64 middle = low + (high - low) / 2;
    if (keys[order[middle]] < (Key)key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

KERNEL measure_groups(const SortShape shape, BUFFER(const Key, keys), BUFFER(const i64, order),
                      BUFFER(i64, sizes)) {
  OPEN(const Key, keys);
  OPEN(const i64, order);
  OPEN(i64, sizes);
  const i64 group = block_index() * kBlockThreads + thread_index();
  if (group >= shape.groups) return;
  sizes[group] = first_from(keys, order, 0, shape.length, group + 1) -
                 first_from(keys, order, 0, shape.length, group);
}
