// The select family for order statistics. The radix select's passes find the key at a line's rank,
// and one more pass finds the next key. Here `positions` holds the ranks, and is only read.

enum { kCountedRows = 32 };  // Up to this length, comparing all pairs is faster than the passes.

#define LAST_KEY (~(Key)0)

// What some rows hold, as seen from one key.
typedef struct {
  u64 above;    // The lowest key above it, or LAST_KEY.
  u32 through;  // How many keys are at most it.
  u32 has_nan;
} Surroundings;

INLINE Key lowest_of_lanes(Key key) {
  UNROLLED for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    const Key other = (Key)warp_shuffle(u64, (u64)key, lane_index() ^ distance);
    if (other < key) key = other;
  }
  return key;
}

INLINE Surroundings join_lanes(Surroundings own) {
  const Surroundings all = {lowest_of_lanes((Key)own.above), (u32)sum_lanes(own.through),
                            warp_ballot(own.has_nan != 0)};
  return all;
}

INLINE Surroundings surroundings_of(const SelectShape* shape, const Line* line, Key key) {
  Surroundings own = {LAST_KEY, 0, 0};
  ROLLED for (i64 row = line->begin; row < line->end; row += kTileRows) {
    const Tile tile = load_tile(shape, line, row);
    UNROLLED for (int i = 0; i < kLoads; ++i) {
      if ((tile.present >> i & 1) == 0) continue;
      if (tile.keys[i] <= key) {
        ++own.through;
      } else if (tile.keys[i] < own.above) {
        own.above = tile.keys[i];
      }
      if (shape->has_magnitude && tile.keys[i] == LAST_KEY) own.has_nan = 1;
    }
  }
  return join_lanes(own);
}

// The key at a line's rank and the next, or twice LAST_KEY if it has a NaN.
typedef struct {
  Key lower;
  Key upper;
} Neighbours;

// The lowest candidates among every `step`th row from `first`, by comparing them with all the rows.
INLINE Neighbours count_neighbours(const SelectShape* shape, const Line* line, int first,
                                   int step) {
  const u32 wanted = first_threshold(shape, line).wanted;
  const u32 next = (u32)smaller(wanted + 1, line->length);
  Neighbours found = {LAST_KEY, LAST_KEY};
  for (int row = first; row < (int)line->length; row += step) {
    const Key key = ordered(shape, line->keys[row * shape->row_stride]);
    u32 through = 0;
    bool has_nan = false;
    for (int other = 0; other < (int)line->length; ++other) {
      const Key its = ordered(shape, line->keys[other * shape->row_stride]);
      through += its <= key ? 1 : 0;
      has_nan |= shape->has_magnitude && its == LAST_KEY;
    }
    if (!has_nan && through >= wanted && key < found.lower) found.lower = key;
    if (!has_nan && through >= next && key < found.upper) found.upper = key;
  }
  return found;
}

// The reverse of `ordered`.
INLINE Key bits_of_key(const SelectShape* shape, Key key) {
  const Key sign = (Key)shape->sign;
  return shape->has_magnitude && key < sign ? ~key : key ^ sign;
}

INLINE void put_neighbours(const SelectShape* shape, const Line* line, Neighbours found,
                           GLOBAL Key* values) {
  GLOBAL Key* const pair = values + 2 * (line->segment * shape->columns.value + line->column);
  pair[0] = bits_of_key(shape, found.lower);
  pair[1] = bits_of_key(shape, found.upper);
}

#define STATISTICS_PARAMETERS \
  SELECT_PARAMETERS, BUFFER(u32, histograms), BUFFER(Surroundings, of_chunks)

KERNEL survey_chunks(STATISTICS_PARAMETERS) {
  OPEN_RADIX(Surroundings, of_chunks);
  if (line.chunks == 0) return;
  const Threshold threshold =
      threshold_after(&shape, &line, kPasses, histogram_of(&shape, &line, histograms), counts);
  const Surroundings around = surroundings_of(&shape, &line, threshold.prefix);
  if (lane_index() == 0) of_chunks[entry_of(&shape, &line, line.chunk)] = around;
}

KERNEL write_statistics(STATISTICS_PARAMETERS, BUFFER(Key, values)) {
  OPEN_RADIX(Surroundings, of_chunks);
  OPEN(Key, values);
  if (line.begin != 0 || line.length <= kThreadRows) return;
  if (line.length <= kCountedRows) {
    const Neighbours own = count_neighbours(&shape, &line, lane_index(), kWarp);
    const Neighbours found = {lowest_of_lanes(own.lower), lowest_of_lanes(own.upper)};
    if (lane_index() == 0) put_neighbours(&shape, &line, found, values);
    return;
  }
  Threshold threshold = first_threshold(&shape, &line);
  const u32 wanted = threshold.wanted;
  Surroundings around = {LAST_KEY, 0, 0};
  if (line.chunks > 0) {
    threshold =
        threshold_after(&shape, &line, kPasses, histogram_of(&shape, &line, histograms), counts);
    for (i64 chunk = lane_index(); chunk < line.chunks; chunk += kWarp) {
      const Surroundings part = of_chunks[entry_of(&shape, &line, chunk)];
      if (part.above < around.above) around.above = part.above;
      around.through += part.through;
      around.has_nan |= part.has_nan;
    }
    around = join_lanes(around);
  } else {
    ROLLED for (int pass = 0; pass < kPasses; ++pass) {
      count_digits(&shape, &line, threshold, pass, counts);
      threshold = narrowed(threshold, pass, counts);
    }
    around = surroundings_of(&shape, &line, threshold.prefix);
  }
  if (lane_index() != 0) return;
  const Key key = around.has_nan != 0 ? LAST_KEY : threshold.prefix;
  const bool repeats = around.has_nan != 0 || around.through > wanted || wanted == line.length;
  const Neighbours found = {key, repeats ? key : (Key)around.above};
  put_neighbours(&shape, &line, found, values);
}

KERNEL write_short_statistics(STATISTICS_PARAMETERS, BUFFER(Key, values)) {
  OPEN_LINE_AT(shape.slots * shape.columns.value + block_index() * kBlockThreads + thread_index());
  OPEN(Key, values);
  if (line.length > kThreadRows) return;
  put_neighbours(&shape, &line, count_neighbours(&shape, &line, 0, 1), values);
}
