// The sort family. A warp works alone throughout, so nothing here needs a block's barrier.
//
// A key becomes an unsigned integer with the same order. In a short segment, its rank is the count
// of those that go before it. Any other segment takes an LSD radix sort: a warp counts the digits
// of its rows, turns the counts into offsets, and then takes the rows in order, with ballots to
// tell which lanes have the same digit. That is stable.
//
// A medium segment takes all its passes in one launch. A long one has a warp for each chunk, and
// for each pass a launch to count and one to scatter. The counts are laid out as (segment, digit,
// chunk), so their running sum, which the host has taken in between, gives the offsets.
//
// The emitter provides KEY and DIGIT_BITS.

typedef KEY Key;
#define shuffle_key(type, key, lane) warp_shuffle(type, key, lane)  // Expands KEY first.

enum { kDigits = 1 << DIGIT_BITS, kBlockWarps = kBlockThreads / kWarp };

typedef struct ALIGNED(2 * sizeof(Key)) {
  Key key;
  Key position;
} Item;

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
  GLOBAL i64* order;
  i64 first;
  int rows;
  int pass;
} RadixPass;

// `items` has two copies of the batch, which the passes write in turn.
INLINE RadixPass pass_over(const SortShape* shape, GLOBAL const i64* offsets, Segment segment,
                           int pass, GLOBAL const Key* keys, GLOBAL Item* items,
                           GLOBAL i64* order) {
  const i64 total = offsets ? offsets[shape->count] : shape->count * shape->length;
  items += segment.start;
  const RadixPass radix = {keys + segment.start,
                           items + (pass & 1 ? 0 : total),
                           items + (pass & 1 ? total : 0),
                           order + segment.start,
                           0,
                           (int)smaller(segment.length, kMediumRows),
                           pass};
  return radix;
}

// A lane's row, matched with the others by digit. A lane beyond the last row has no peers.
typedef struct {
  Item item;
  int digit;
  u32 peers;  // The lanes with the same digit, itself among them.
} DigitMatch;

INLINE DigitMatch match_digits(const SortShape* shape, const RadixPass* radix, int done) {
  const bool present = done + lane_index() < radix->rows;
  const i64 position = radix->first + done + lane_index();
  DigitMatch match = {{0, (Key)position}, 0, warp_ballot(present)};
  if (present && radix->pass == 0) match.item.key = ordered(shape, radix->keys[position]);
  if (present && radix->pass > 0) match.item = radix->from[position];
  match.digit = (int)(match.item.key >> (radix->pass * DIGIT_BITS)) & (kDigits - 1);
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

INLINE void count_digits(const SortShape* shape, const RadixPass* radix, LOCAL u32* counts) {
  for (int digit = lane_index(); digit < kDigits; digit += kWarp) counts[digit] = 0;
  warp_barrier();
  ROLLED for (int done = 0; done < radix->rows; done += kWarp) {
    tally(match_digits(shape, radix, done), counts);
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
    const DigitMatch match = match_digits(shape, radix, done);
    const u32 offset = offsets[match.digit] + count_ones(match.peers & ((1u << lane_index()) - 1));
    if (match.peers != 0) {
      if (radix->pass + 1 < shape->passes) {
        radix->to[offset] = match.item;
      } else {
        radix->order[offset] = (i64)match.item.position;
      }
    }
    warp_barrier();
    tally(match, offsets);
  }
}

INLINE void rank_rows(const SortShape* shape, GLOBAL const Key* keys, int rows, GLOBAL i64* order) {
  ROLLED for (int first = 0; first < rows; first += kWarp) {
    const int own = first + lane_index();
    const Key key = own < rows ? ordered(shape, keys[own]) : 0;
    int rank = 0;
    ROLLED for (int other = 0; other < rows; ++other) {
      const Key its = HAS_WARPS ? shuffle_key(KEY, key, other) : ordered(shape, keys[other]);
      rank += its < key || (its == key && other < own) ? 1 : 0;
    }
    if (own < rows) order[rank] = own;
  }
}

#define SORT_PARAMETERS                                                                            \
  const SortShape shape, BUFFER(const i64, offsets), BUFFER(const Key, keys), BUFFER(Item, items), \
      BUFFER(i64, order)

#define OPEN_SORT                              \
  SHARED u32 counts[kBlockWarps][kDigits];     \
  OPEN(const i64, offsets);                    \
  OPEN(const Key, keys);                       \
  OPEN(Item, items);                           \
  OPEN(i64, order);                            \
  LOCAL u32* const own = counts[warp_index()]; \
  const i64 warp = block_index() * kBlockWarps + warp_index()

// The first warps take a medium segment each: those that `mediums` lists, or if it is null any. The
// others take kWarp segments each, for the short ones among them.
KERNEL sort_segments(SORT_PARAMETERS, BUFFER(const i64, mediums)) {
  OPEN_SORT;
  OPEN(const i64, mediums);
  if (warp < shape.warps) {
    const Segment segment = offered_in(offsets, shape.length, mediums, warp);
    if (!is_medium(segment)) return;
    ROLLED for (int pass = 0; pass < shape.passes; ++pass) {
      const RadixPass radix = pass_over(&shape, offsets, segment, pass, keys, items, order);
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
    rank_rows(&shape, keys + segment.start, (int)segment.length, order + segment.start);
  }
}

// Digit d of the chunk has the entry `entry + d * chunks` among all the counts.
#define OPEN_CHUNK                                                                            \
  OPEN_SORT;                                                                                  \
  OPEN(const Task, tasks);                                                                    \
  if (warp >= shape.warps) return;                                                            \
  const Task task = task_at(tasks, shape.length, warp, 1);                                    \
  if (is_unused(task)) return;                                                                \
  const Segment segment = segment_in(offsets, shape.length, task.segment);                    \
  const i64 chunks = divide_up(segment.length, kChunkRows);                                   \
  const i64 entry = task.first_slot * kDigits + task.chunk;                                   \
  RadixPass radix = pass_over(&shape, offsets, segment, (int)shape.pass, keys, items, order); \
  radix.first = task.chunk * kChunkRows;                                                      \
  radix.rows = rows_of_chunk(segment, task)

KERNEL count_chunks(SORT_PARAMETERS, BUFFER(const Task, tasks), BUFFER(i64, all_counts)) {
  OPEN_CHUNK;
  OPEN(i64, all_counts);
  count_digits(&shape, &radix, own);
  for (int digit = lane_index(); digit < kDigits; digit += kWarp) {
    all_counts[entry + digit * chunks] = own[digit];
  }
}

KERNEL scatter_chunks(SORT_PARAMETERS, BUFFER(const Task, tasks), BUFFER(const i64, sums)) {
  OPEN_CHUNK;
  OPEN(const i64, sums);
  for (int digit = lane_index(); digit < kDigits; digit += kWarp) {
    own[digit] = (u32)(sums[entry + digit * chunks] - sums[entry - task.chunk]);
  }
  warp_barrier();
  scatter_rows(&shape, &radix, own);
}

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
