// Keeps the best k of the candidates that a warp is offered, in order, for k up to kMaxKept. The
// best has the lowest key, and of equal keys the lowest position. Candidates may come in any order.
//
// Each lane holds one rank. A few newcomers are inserted one by one, and many are merged in by a
// bitonic network, so an offer's cost has a small bound. Without warps, a thread holds every rank.
//
// The emitter provides KEY: u32 or u64.

typedef KEY Key;
#define shuffle_as(type, value, lane) warp_shuffle(type, value, lane)  // Expands KEY first.

enum { kMaxKept = 32, kFewNewcomers = 6 };

typedef struct {
  Key key;
  u32 position;
} Candidate;

// Worse than any other.
INLINE Candidate no_candidate(void) {
  const Candidate none = {~(Key)0, ~0u};
  return none;
}

INLINE bool is_better(Candidate a, Candidate b) {
  if (sizeof(Key) == 4) return ((u64)a.key << 32 | a.position) < ((u64)b.key << 32 | b.position);
  return a.key < b.key || (a.key == b.key && a.position < b.position);
}

typedef struct {
  Candidate ranks[kMaxKept / kWarp];  // Entry i has the rank i * kWarp + lane_index().
  Candidate bound;                    // The kth best, in every lane.
  int k;
} Best;

INLINE void start_best(Best* best, int k) {
  for (int i = 0; i < (HAS_WARPS ? 1 : k); ++i) best->ranks[i] = no_candidate();
  best->bound = no_candidate();
  best->k = k;
}

#if HAS_WARPS

INLINE Candidate candidate_of(Candidate own, int lane) {
  const Candidate its = {shuffle_as(KEY, own.key, lane), warp_shuffle(u32, own.position, lane)};
  return its;
}

// Of two lanes whose indices differ by `mask`, the one without `bit` gets the better candidate.
INLINE Candidate exchange(Candidate own, int mask, int bit) {
  const Candidate other = candidate_of(own, lane_index() ^ mask);
  return is_better(other, own) == ((lane_index() & bit) == 0) ? other : own;
}

// Sorts each bitonic run of `size` lanes.
INLINE Candidate sort_bitonic(Candidate own, int size) {
  UNROLLED for (int bit = kWarp / 2; bit > 0; bit /= 2) {
    if (bit < size) own = exchange(own, bit, bit);
  }
  return own;
}

INLINE Candidate sort_lanes(Candidate own) {
  UNROLLED for (int run = 1; run < kWarp; run *= 2) {
    own = sort_bitonic(exchange(own, 2 * run - 1, run), run);
  }
  return own;
}

// Takes a candidate from each lane, and returns whether any beat the bound.
INLINE bool offer(Best* best, Candidate offered) {
  u32 newcomers = warp_ballot(is_better(offered, best->bound));
  if (newcomers == 0) return false;
  Candidate own = best->ranks[0];
  if (count_ones(newcomers) > kFewNewcomers) {
    const Candidate opposite = candidate_of(sort_lanes(offered), kWarp - 1 - lane_index());
    own = sort_bitonic(is_better(opposite, own) ? opposite : own, kWarp);
  } else {
    ROLLED for (; newcomers != 0; newcomers &= newcomers - 1) {
      const Candidate newcomer = candidate_of(offered, first_lane(newcomers));
      const Candidate before = candidate_of(own, (lane_index() - 1) & (kWarp - 1));
      if (is_better(newcomer, own)) {
        own = lane_index() > 0 && is_better(newcomer, before) ? before : newcomer;
      }
    }
  }
  best->ranks[0] = own;
  best->bound = candidate_of(own, best->k - 1);
  return true;
}

#else

INLINE bool offer(Best* best, Candidate offered) {
  if (!is_better(offered, best->bound)) return false;
  int rank = best->k - 1;
  for (; rank > 0 && is_better(offered, best->ranks[rank - 1]); --rank) {
    best->ranks[rank] = best->ranks[rank - 1];
  }
  best->ranks[rank] = offered;
  best->bound = best->ranks[best->k - 1];
  return true;
}

#endif
