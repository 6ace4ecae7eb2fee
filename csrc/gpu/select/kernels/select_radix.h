// The select family for a large k. A radix select finds the kth best key, a byte at a time from the
// top: it counts the next digits of the keys that begin as that one does. Then the keys below it,
// and the first few that equal it, are compacted in order.
//
// One warp does all that for a line that is not long. A long one takes a launch for each pass, in
// which its chunks add to one histogram, then one to count what each chunk keeps, then one to
// write.

enum { kPasses = sizeof(Stored), kLaneDigits = kSelectDigits / kWarp };

// What the passes so far have found of the kth best key.
typedef struct {
  Key prefix;
  Key mask;    // The bits that are known.
  u32 wanted;  // How many keys with that prefix are among the best k.
} Threshold;

INLINE int shift_of(int pass) { return 8 * (kPasses - 1 - pass); }

INLINE void count_digits(const SelectShape* shape, const Line* line, Threshold threshold, int pass,
                         LOCAL u32* counts) {
  warp_barrier();
  for (int digit = lane_index(); digit < kSelectDigits; digit += kWarp) counts[digit] = 0;
  warp_barrier();
  ROLLED for (i64 row = line->begin; row < line->end; row += kTileRows) {
    const Tile tile = load_tile(shape, line, row);
    UNROLLED for (int i = 0; i < kLoads; ++i) {
      if ((tile.present >> i & 1) != 0 && (tile.keys[i] & threshold.mask) == threshold.prefix) {
        LOCAL u32* const count = counts + (tile.keys[i] >> shift_of(pass) & (kSelectDigits - 1));
        if (HAS_WARPS) {
          atomic_add(count, 1u);
        } else {
          ++*count;
        }
      }
    }
  }
  warp_barrier();
}

// Finds the next digit from a pass's counts.
INLINE Threshold narrowed(Threshold threshold, int pass, LOCAL const u32* counts) {
  LOCAL const u32* const own = counts + lane_index() * kLaneDigits;
  u32 sum = 0;
  for (int i = 0; i < kLaneDigits; ++i) sum += own[i];
  const u32 through = (u32)scan_warp(sum);
  u32 before = through - sum;
  u32 digit = 0;
  for (; digit + 1 < kLaneDigits && before + own[digit] < threshold.wanted; ++digit) {
    before += own[digit];
  }
  const int lane = first_lane(warp_ballot(through >= threshold.wanted));
  threshold.prefix |= (Key)(lane * kLaneDigits + warp_shuffle(u32, digit, lane)) << shift_of(pass);
  threshold.mask |= (Key)(kSelectDigits - 1) << shift_of(pass);
  threshold.wanted -= warp_shuffle(u32, before, lane);
  return threshold;
}

// Before any pass. It keeps all of a line that is no longer than k.
INLINE Threshold first_threshold(const SelectShape* shape, const Line* line) {
  const i64 k = shape->by_rank ? *line->positions + 1 : shape->k;
  const Threshold threshold = {0, 0, (u32)smaller(k, line->length)};
  return threshold;
}

// A long line's counts, as (pass, digit). A long segment has two slots or more.
INLINE GLOBAL u32* histogram_of(const SelectShape* shape, const Line* line,
                                GLOBAL u32* histograms) {
  const i64 index = shape->histograms == shape->count ? line->segment : line->first_slot / 2;
  return histograms + (index * shape->columns.value + line->column) * kPasses * kSelectDigits;
}

INLINE Threshold threshold_after(const SelectShape* shape, const Line* line, int passes,
                                 GLOBAL const u32* histogram, LOCAL u32* counts) {
  Threshold threshold = first_threshold(shape, line);
  ROLLED for (int pass = 0; pass < passes; ++pass) {
    warp_barrier();
    for (int digit = lane_index(); digit < kSelectDigits; digit += kWarp) {
      counts[digit] = histogram[pass * kSelectDigits + digit];
    }
    warp_barrier();
    threshold = narrowed(threshold, pass, counts);
  }
  return threshold;
}

INLINE u64 sum_lanes(u64 value) { return warp_shuffle(u64, scan_warp(value), kWarp - 1); }

#define RADIX_PARAMETERS SELECT_PARAMETERS, BUFFER(u32, histograms), BUFFER(u64, tallies)

#define OPEN_RADIX(type, for_chunks)                  \
  SHARED u32 all_counts[kBlockWarps][kSelectDigits];  \
  LOCAL u32* const counts = all_counts[warp_index()]; \
  OPEN(u32, histograms);                              \
  OPEN(type, for_chunks);                             \
  OPEN_LINE

KERNEL count_chunk_digits(RADIX_PARAMETERS) {
  OPEN_RADIX(u64, tallies);
  if (line.chunks == 0) return;
  const int pass = (int)shape.pass;
  GLOBAL u32* const histogram = histogram_of(&shape, &line, histograms);
  count_digits(&shape, &line, threshold_after(&shape, &line, pass, histogram, counts), pass,
               counts);
  for (int digit = lane_index(); digit < kSelectDigits; digit += kWarp) {
    if (counts[digit] != 0) atomic_add(histogram + pass * kSelectDigits + digit, counts[digit]);
  }
}

// A chunk's tally has the count of keys below the threshold in its high half, and of those that
// equal it in its low half.
KERNEL tally_chunks(RADIX_PARAMETERS) {
  OPEN_RADIX(u64, tallies);
  if (line.chunks == 0) return;
  const Threshold threshold =
      threshold_after(&shape, &line, kPasses, histogram_of(&shape, &line, histograms), counts);
  u32 below = 0;
  u32 equal = 0;
  ROLLED for (i64 row = line.begin; row < line.end; row += kTileRows) {
    const Tile tile = load_tile(&shape, &line, row);
    UNROLLED for (int i = 0; i < kLoads; ++i) {
      below += tile.keys[i] < threshold.prefix ? tile.present >> i & 1 : 0;
      equal += tile.keys[i] == threshold.prefix ? tile.present >> i & 1 : 0;
    }
  }
  const u64 tally = sum_lanes((u64)below << 32 | equal);
  if (lane_index() == 0) tallies[entry_of(&shape, &line, line.chunk)] = tally;
}

KERNEL compact_lines(RADIX_PARAMETERS) {
  OPEN_RADIX(u64, tallies);
  Threshold threshold = first_threshold(&shape, &line);
  u64 earlier = 0;
  if (line.chunks > 0) {
    threshold =
        threshold_after(&shape, &line, kPasses, histogram_of(&shape, &line, histograms), counts);
    for (i64 chunk = lane_index(); chunk < line.chunk; chunk += kWarp) {
      earlier += tallies[entry_of(&shape, &line, chunk)];
    }
    earlier = sum_lanes(earlier);
  } else if (line.length > shape.k) {
    ROLLED for (int pass = 0; pass < kPasses; ++pass) {
      count_digits(&shape, &line, threshold, pass, counts);
      threshold = narrowed(threshold, pass, counts);
    }
  }

  const u32 lanes_before = (1u << lane_index()) - 1;
  u32 below = (u32)(earlier >> 32);
  u32 equal = (u32)earlier;
  ROLLED for (i64 row = line.begin; row < line.end; row += kTileRows) {
    const Tile tile = load_tile(&shape, &line, row);
    UNROLLED for (int i = 0; i < kLoads; ++i) {
      const Key key = tile.keys[i] & threshold.mask;
      const bool is_below = (tile.present >> i & 1) != 0 && key < threshold.prefix;
      const bool is_equal = (tile.present >> i & 1) != 0 && key == threshold.prefix;
      const u32 lanes_below = warp_ballot(is_below);
      const u32 lanes_equal = warp_ballot(is_equal);
      const u32 ties = equal + count_ones(lanes_equal & lanes_before);
      if (is_below || (is_equal && ties < threshold.wanted)) {
        const i64 place =
            below + count_ones(lanes_below & lanes_before) + smaller(ties, threshold.wanted);
        line.positions[place * shape.columns.value] = tile.first + i * kWarp;
      }
      below += count_ones(lanes_below);
      equal += count_ones(lanes_equal);
    }
  }
}
