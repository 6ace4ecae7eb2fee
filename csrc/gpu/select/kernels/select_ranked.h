// The select family for a small k: each key is read once, and offered to a Best. A long line has a
// warp for each chunk, and a second launch merges what they kept.

// Each lane offers its best key that is left, until no lane's is good enough. So even of sorted
// keys few are offered.
INLINE void offer_tile(Best* best, Tile tile) {
  Candidate next;
  do {
    next = no_candidate();
    int chosen = kLoads;
    UNROLLED for (int i = kLoads - 1; i >= 0; --i) {
      if ((tile.present >> i & 1) != 0 && tile.keys[i] <= next.key) {
        next.key = tile.keys[i];
        chosen = i;
      }
    }
    if (chosen < kLoads) next.position = tile.first + chosen * kWarp;
    tile.present &= ~(1u << chosen);
  } while (offer(best, next));
}

INLINE void write_ranked(const SelectShape* shape, const Line* line, const Best* best) {
  UNROLLED for (int i = 0; i < kMaxKept / kWarp; ++i) {
    const int rank = i * kWarp + lane_index();
    if (rank < smaller(shape->k, line->length)) {
      line->positions[rank * shape->columns.value] = best->ranks[i].position;
    }
  }
}

// `partial` is (k, columns, slots).
KERNEL rank_lines(SELECT_PARAMETERS, BUFFER(Candidate, partial)) {
  OPEN_LINE;
  OPEN(Candidate, partial);
  Best best;
  start_best(&best, (int)shape.k);
  ROLLED for (i64 row = line.begin; row < line.end; row += kTileRows) {
    offer_tile(&best, load_tile(&shape, &line, row));
  }
  if (line.chunks == 0) {
    write_ranked(&shape, &line, &best);
    return;
  }
  UNROLLED for (int i = 0; i < kMaxKept / kWarp; ++i) {
    const int rank = i * kWarp + lane_index();
    if (rank < shape.k) {
      partial[rank * shape.columns.value * shape.slots + entry_of(&shape, &line, line.chunk)] =
          best.ranks[i];
    }
  }
}

// The first chunk's warp takes one rank of all the chunks at a time. Once a whole rank has lost, so
// have those after it.
KERNEL merge_ranks(SELECT_PARAMETERS, BUFFER(const Candidate, partial)) {
  OPEN_LINE;
  OPEN(const Candidate, partial);
  if (line.chunks == 0 || line.chunk != 0) return;
  Best best;
  start_best(&best, (int)shape.k);
  bool any_won = true;
  ROLLED for (int rank = 0; rank < shape.k && any_won; ++rank) {
    GLOBAL const Candidate* const from =
        partial + rank * shape.columns.value * shape.slots + entry_of(&shape, &line, 0);
    any_won = false;
    ROLLED for (i64 first = 0; first < line.chunks; first += kTileRows) {
      Candidate loaded[kLoads];
      UNROLLED for (int i = 0; i < kLoads; ++i) {
        const i64 chunk = first + i * kWarp + lane_index();
        loaded[i] = chunk < line.chunks ? from[chunk] : no_candidate();
      }
      for (;;) {
        Candidate next = loaded[0];
        UNROLLED for (int i = 1; i < kLoads; ++i) {
          if (is_better(loaded[i], next)) next = loaded[i];
        }
        if (!offer(&best, next)) break;
        any_won = true;
        UNROLLED for (int i = 0; i < kLoads; ++i) {
          if (loaded[i].position == next.position) loaded[i] = no_candidate();
        }
      }
    }
  }
  write_ranked(&shape, &line, &best);
}
