// The nearest family. A warp keeps a few consecutive queries of the batch, and the keys go past
// them, a few to each lane. The costs stay in registers, and each query offers its own to a Best.
//
// A Best holds kMaxKept ranks. A larger k takes a round over the keys for each kMaxKept, which
// passes over what the rounds before it found.
//
// The emitter provides Number, IS_DOT, and KEY with the size of a Number.

enum { kLaneKeys = 4, kKeyBits = 8 * sizeof(Key) };

typedef union {
  Number number;
  Key bits;
} NumberBits;

// Lower for a better pair, and highest for NaN. Subtracting from zero never gives -0.
INLINE Key key_of_sum(Number sum) {
  const Key sign = (Key)1 << (kKeyBits - 1);
  NumberBits cost;
  cost.number = IS_DOT ? 0 - sum : sum;
  return sum != sum ? ~(Key)0 : IS_DOT && (cost.bits & sign) != 0 ? ~cost.bits : cost.bits | sign;
}

INLINE Number number_of(Key bits) {
  NumberBits both;
  both.bits = bits;
  return both.number;
}

INLINE Number sum_of_key(Key key) {
  const Key sign = (Key)1 << (kKeyBits - 1);
  const Number cost = number_of((key & sign) != 0 ? key ^ sign : ~key);
  return IS_DOT ? 0 - cost : cost;
}

// Up to kWarpQueries queries of one segment, and the keys that they search.
typedef struct {
  GLOBAL const Number* queries;
  int count;
  GLOBAL const Number* keys;  // The segment's first.
  u32 begin;
  u32 end;
} Search;

// Sums for the keys at `first + i * kWarp`. The last query and the last key stand in for those
// that are not there.
INLINE void sum_tile(const NearestShape* shape, const Search* search, u32 first,
                     Number sums[kWarpQueries][kLaneKeys]) {
  GLOBAL const Number* queries[kWarpQueries];
  GLOBAL const Number* keys[kLaneKeys];
  UNROLLED for (int q = 0; q < kWarpQueries; ++q) {
    queries[q] = search->queries + min(q, search->count - 1) * shape->queries.row_stride;
    UNROLLED for (int i = 0; i < kLaneKeys; ++i) sums[q][i] = 0;
  }
  UNROLLED for (int i = 0; i < kLaneKeys; ++i) {
    const u32 position = min(first + (u32)(i * kWarp), search->end - 1);
    keys[i] = search->keys + (i64)position * shape->keys.row_stride;
  }
  for (i64 column = 0; column < shape->width; ++column) {
    Number loaded[kLaneKeys];
    UNROLLED for (int i = 0; i < kLaneKeys; ++i) {
      loaded[i] = keys[i][column * shape->keys.column_stride];
    }
    UNROLLED for (int q = 0; q < kWarpQueries; ++q) {
      const Number query = queries[q][column * shape->queries.column_stride];
      UNROLLED for (int i = 0; i < kLaneKeys; ++i) {
        const Number apart = query - loaded[i];
        sums[q][i] = IS_DOT ? fma(query, loaded[i], sums[q][i]) : fma(apart, apart, sums[q][i]);
      }
    }
  }
}

// Each lane offers its best key that is left, until no lane's is good enough. In a later round,
// only those count that are worse than `last`.
INLINE void offer_sums(Best* best, const Number sums[kLaneKeys], u32 first, u32 end, bool is_later,
                       Candidate last) {
  Key keys[kLaneKeys];
  u32 present = 0;
  UNROLLED for (int i = 0; i < kLaneKeys; ++i) {
    const Candidate each = {key_of_sum(sums[i]), first + i * kWarp};
    keys[i] = each.key;
    if (each.position < end && each.key <= best->bound.key &&
        (!is_later || is_better(last, each))) {
      present |= 1u << i;
    }
  }
  while (warp_ballot(present != 0) != 0) {
    Candidate next = no_candidate();
    int chosen = kLaneKeys;
    UNROLLED for (int i = kLaneKeys - 1; i >= 0; --i) {
      if ((present >> i & 1) != 0 && keys[i] <= next.key) {
        next.key = keys[i];
        chosen = i;
      }
    }
    if (chosen < kLaneKeys) next.position = first + chosen * kWarp;
    present &= ~(1u << chosen);
    if (!offer(best, next)) break;
  }
}

// Writes the ranks that have a key. A query's results are `pitch` after those of the one before.
INLINE void run_search(const NearestShape* shape, const Search* search, i64 ranks, i64 pitch,
                       GLOBAL Number* values, GLOBAL i64* positions) {
  Best best[kWarpQueries];
  Candidate last[kWarpQueries];
  UNROLLED for (int q = 0; q < kWarpQueries; ++q) last[q] = no_candidate();
  ROLLED for (i64 done = 0; done < ranks; done += kMaxKept) {
    const int k = (int)smaller(ranks - done, kMaxKept);
    UNROLLED for (int q = 0; q < kWarpQueries; ++q) start_best(&best[q], k);
    ROLLED for (u32 tile = search->begin; tile < search->end; tile += kLaneKeys * kWarp) {
      Number sums[kWarpQueries][kLaneKeys];
      const u32 first = tile + lane_index();
      sum_tile(shape, search, first, sums);
      UNROLLED for (int q = 0; q < kWarpQueries; ++q) {
        if (q < search->count) offer_sums(&best[q], sums[q], first, search->end, done > 0, last[q]);
      }
    }
    UNROLLED for (int q = 0; q < kWarpQueries; ++q) {
      last[q] = best[q].bound;
      for (int i = 0; i < kMaxKept / kWarp; ++i) {
        const int rank = i * kWarp + lane_index();
        if (q >= search->count || rank >= k) break;
        values[q * pitch + done + rank] = sum_of_key(best[q].ranks[i].key);
        positions[q * pitch + done + rank] = best[q].ranks[i].position;
      }
    }
  }
}

// The warps of a block have the same part and neighbouring queries, so they share keys in a cache.
KERNEL find_nearest(const NearestShape shape, BUFFER(const i64, query_offsets),
                    BUFFER(const i64, key_offsets), BUFFER(const Number, queries),
                    BUFFER(const Number, keys), BUFFER(Number, values), BUFFER(i64, positions)) {
  OPEN(const i64, query_offsets);
  OPEN(const i64, key_offsets);
  OPEN(const Number, queries);
  OPEN(const Number, keys);
  OPEN(Number, values);
  OPEN(i64, positions);
  const i64 warp = block_index() * (kBlockThreads / kWarp) + warp_index();
  const i64 part = quotient(warp, shape.tiles);
  if (part >= shape.parts) return;
  i64 row = (warp - part * shape.tiles.value) * kWarpQueries;
  const i64 end = smaller(row + kWarpQueries, shape.total);
  const i64 pitch = shape.parts * shape.k;

  ROLLED while (row < end) {
    const i64 segment = segment_with_row(query_offsets, shape.queries.length, shape.count, row);
    const Segment own = segment_in(query_offsets, shape.queries.length, segment);
    const Segment streamed = segment_in(key_offsets, shape.keys.length, segment);
    // At least one, so that the loop ends even if lengths failed their check on the device.
    const int count = (int)larger(smaller(end, own.start + own.length) - row, 1);
    const Search search = {
        queries + segment * shape.queries.segment_stride + row * shape.queries.row_stride, count,
        keys + segment * shape.keys.segment_stride + streamed.start * shape.keys.row_stride,
        (u32)smaller(part * shape.part_length, streamed.length),
        (u32)smaller((part + 1) * shape.part_length, streamed.length)};
    const i64 ranks = smaller(shape.k, search.end - search.begin);
    const i64 first = row * pitch + part * shape.k;
    run_search(&shape, &search, ranks, pitch, values + first, positions + first);
    ROLLED for (int q = 0; q < count; ++q) {
      ROLLED for (i64 rank = ranks + lane_index(); rank < shape.k; rank += kWarp) {
        values[first + q * pitch + rank] = number_of((Key)shape.missing);
        positions[first + q * pitch + rank] = -(streamed.length + 1);
      }
    }
    row += count;
  }
}
