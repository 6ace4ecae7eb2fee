// The move family: copies between flat rows and their padded form, in units of UNIT_BYTES.
//
// `pack` and `unpack` divide the destination among the threads, so that stores are contiguous,
// every byte is written once, and the work is even whatever the lengths.
//
// A padded array is mostly padding. So `pack` fills a tile of shared memory with that, gives each
// segment that meets the tile a few threads to copy its rows in, and stores the tile 16 bytes at a
// time. In `unpack` a warp takes a group of segments, and finds each unit's by a short search.

#define LINE_UNITS (16 / UNIT_BYTES)
#define TILE_LINES (kBlockThreads * kPackThreadBytes / 16)
#define TILE_UNITS (TILE_LINES * LINE_UNITS)

typedef struct ALIGNED(16) {
  u64 words[2];
} Line;

// A segment's rows, in units.
typedef struct {
  i64 flat;  // Where they start in the flat array.
  i64 lead;  // The padding before them.
  i64 size;
} Run;

INLINE Run run_of(const MoveShape* shape, GLOBAL const i64* offsets, i64 segment) {
  const i64 start = offsets[segment];
  const i64 size = (offsets[segment + 1] - start) * shape->row;
  const Run run = {start * shape->row, shape->pad_left ? larger(shape->span.value - size, 0) : 0,
                   size};
  return run;
}

typedef union {
  Line lines[TILE_LINES];
  Unit units[TILE_UNITS];
} PackTile;

// Copies the part of a run that lies in a tile of `units`, in which it starts at `origin`. The
// caller is one of a team of consecutive threads.
INLINE void copy_run(GLOBAL const Unit* run, i64 size, i64 origin, int units, int team_threads,
                     LOCAL PackTile* tile) {
  const int begin = (int)smaller(larger(origin, 0), units);
  const int end = (int)larger(smaller(origin + size, units), 0);
  const int member = thread_index() & (team_threads - 1);
  ROLLED for (int next = begin + member; next < end; next += kPackRounds * team_threads) {
    Unit held[kPackRounds];
    UNROLLED for (int round = 0; round < kPackRounds; ++round) {
      const int unit = next + round * team_threads;
      if (unit < end) held[round] = run[unit - origin];
    }
    UNROLLED for (int round = 0; round < kPackRounds; ++round) {
      const int unit = next + round * team_threads;
      if (unit < end) tile->units[unit] = held[round];
    }
  }
}

KERNEL pack(const MoveShape shape, BUFFER(const i64, offsets), BUFFER(const Unit, flat),
            BUFFER(Unit, padded)) {
  OPEN(const i64, offsets);
  OPEN(const Unit, flat);
  OPEN(Unit, padded);
  SHARED PackTile tile;
  const i64 span = shape.span.value;
  const i64 first = block_index() * TILE_UNITS;
  const int units = (int)smaller(shape.count * span - first, TILE_UNITS);
  const Line padding = {{shape.fill, shape.fill}};
  UNROLLED for (int line = 0; line < TILE_LINES; line += kBlockThreads) {
    tile.lines[line + thread_index()] = padding;
  }
  block_barrier();

  const int shift = (int)shape.team_shift;
  i64 segment = quotient(first, shape.span) + (thread_index() >> shift);
  ROLLED for (; segment * span < first + units; segment += kBlockThreads >> shift) {
    const Run run = run_of(&shape, offsets, segment);
    const i64 origin = segment * span + run.lead - first;
    copy_run(flat + run.flat, smaller(run.size, span), origin, units, 1 << shift, &tile);
  }
  block_barrier();

  const int lines = units / LINE_UNITS;
  UNROLLED for (int line = 0; line < TILE_LINES; line += kBlockThreads) {
    const int mine = line + thread_index();
    if (mine < lines) ((GLOBAL Line*)(padded + first))[mine] = tile.lines[mine];
  }
  UNROLLED for (int unit = 0; unit < LINE_UNITS; unit += kBlockThreads) {
    const int leftover = lines * LINE_UNITS + unit + thread_index();
    if (leftover < units) padded[first + leftover] = tile.units[leftover];
  }
}

// A thread that is a warp by itself takes adjacent units, so more rounds would scatter the loads.
enum { kWindowRounds = kWarp > 1 ? kUnpackRounds : 4 };

// For each round, the last lane of the group whose `start` is not beyond this lane's unit.
INLINE void find_owners(int start, int group, int* owners) {
  UNROLLED for (int round = 0; round < kWindowRounds; ++round) owners[round] = 0;
  ROLLED for (int step = group / 2; step > 0; step /= 2) {
    UNROLLED for (int round = 0; round < kWindowRounds; ++round) {
      if (warp_shuffle(i32, start, owners[round] + step) <= round * kWarp + lane_index()) {
        owners[round] += step;
      }
    }
  }
}

// Each lane holds one segment of its warp's group. The warps that share a group take turns along
// its rows, a window at a time.
KERNEL unpack(const MoveShape shape, BUFFER(const i64, offsets), BUFFER(const Unit, padded),
              BUFFER(Unit, flat)) {
  OPEN(const i64, offsets);
  OPEN(const Unit, padded);
  OPEN(Unit, flat);
  enum { kWindow = kWarp * kWindowRounds };
  const i64 warp = block_index() * (kBlockThreads / kWarp) + warp_index();
  const i64 group = quotient(warp, shape.parts);
  const i64 first = group * shape.group;
  if (first >= shape.count) return;
  const i64 segment = smaller(first + smaller(lane_index(), shape.group - 1), shape.count - 1);
  const Run run = run_of(&shape, offsets, segment);
  const i64 distance = segment * shape.span.value + run.lead - run.flat;  // From flat to padded.
  const i64 end = warp_shuffle(i64, run.flat + run.size, kWarp - 1);

  i64 window = warp_shuffle(i64, run.flat, 0) + (warp - group * shape.parts.value) * kWindow;
  ROLLED for (; window < end; window += shape.parts.value * kWindow) {
    int owners[kWindowRounds];
    find_owners((int)smaller(larger(run.flat - window, 0), kWindow), (int)shape.group, owners);
    const int left = (int)smaller(end - window, kWindow) - lane_index();
    const i64 unit = window + lane_index();
    Unit held[kWindowRounds];
    UNROLLED for (int round = 0; round < kWindowRounds; ++round) {
      const i64 source = unit + warp_shuffle(i64, distance, owners[round]);
      if (round * kWarp < left) held[round] = padded[source + round * kWarp];
    }
    UNROLLED for (int round = 0; round < kWindowRounds; ++round) {
      if (round * kWarp < left) flat[unit + round * kWarp] = held[round];
    }
  }
}
