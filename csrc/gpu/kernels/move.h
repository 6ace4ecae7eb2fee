// The move family: copies between flat rows and their padded form, in units of UNIT_BYTES.
//
// Both kernels divide the destination among the threads, so that stores are contiguous, every byte
// is written once, and the work is even whatever the lengths. Each thread then works out where its
// units come from: by a division when packing, and by a short search of the offsets when unpacking.

#define LINE_UNITS (16 / UNIT_BYTES)

typedef struct ALIGNED(16) {
  Unit at[LINE_UNITS];
} Line;

// A segment's rows, in units.
typedef struct {
  i64 flat;  // Where they start in the flat array.
  i64 lead;  // The padding before them.
  i64 size;
} Run;

INLINE Run run_of(const MoveShape* shape, GLOBAL const i64* offsets, i64 segment) {
  const i64 start = offsets[segment];
  const i64 size = (offsets[segment + 1] - start) * shape->row.value;
  const Run run = {start * shape->row.value,
                   shape->pad_left ? larger(shape->span.value - size, 0) : 0, size};
  return run;
}

// The line of the padded array that starts at `first`. It may cross several segments.
INLINE Line gather_line(const MoveShape* shape, GLOBAL const i64* offsets, GLOBAL const Unit* flat,
                        i64 first) {
  union {
    u64 words[2];
    Line line;
  } padding = {{shape->fill, shape->fill}};
  Line line = padding.line;
  i64 segment = quotient(first, shape->span);
  i64 place = first - segment * shape->span.value;
  Run run = run_of(shape, offsets, segment);
  UNROLLED for (int i = 0; i < LINE_UNITS; ++i, ++place) {
    if (i > 0 && place == shape->span.value) {
      segment = smaller(segment + 1, shape->count - 1);
      place = 0;
      run = run_of(shape, offsets, segment);
    }
    const i64 within = place - run.lead;
    if ((u64)within < (u64)run.size) line.at[i] = flat[run.flat + within];
  }
  return line;
}

KERNEL(kBlockThreads)
pack(const MoveShape shape, GLOBAL const i64* offsets, GLOBAL const Unit* flat,
     GLOBAL Unit* padded) {
  const i64 units = shape.count * shape.span.value;
  const i64 first_line = block_index() * kPackRounds * kBlockThreads + thread_index();
  Line lines[kPackRounds];
  UNROLLED for (int round = 0; round < kPackRounds; ++round) {
    const i64 first = (first_line + round * kBlockThreads) * LINE_UNITS;
    if (first < units) lines[round] = gather_line(&shape, offsets, flat, first);
  }
  UNROLLED for (int round = 0; round < kPackRounds; ++round) {
    const i64 first = (first_line + round * kBlockThreads) * LINE_UNITS;
    if (first + LINE_UNITS <= units) {
      *(GLOBAL Line*)(padded + first) = lines[round];
    } else {
      UNROLLED for (int i = 0; i < LINE_UNITS - 1; ++i) {
        if (first + i < units) padded[first + i] = lines[round].at[i];
      }
    }
  }
}

// Where in the padded array the flat `units` lie, given that they belong to the group of segments
// from `first` to `last`. The searches advance together, so that their loads overlap.
INLINE void find_sources(const MoveShape* shape, GLOBAL const i64* offsets, i64 first, int last,
                         const i64* units, i64* sources) {
  i64 rows[kUnpackRounds];
  int found[kUnpackRounds];
  UNROLLED for (int round = 0; round < kUnpackRounds; ++round) {
    rows[round] = quotient(units[round], shape->row);
    found[round] = 0;
  }
  GLOBAL const i64* starts = offsets + first;
  ROLLED for (int step = (int)shape->group / 2; step > 0; step /= 2) {
    UNROLLED for (int round = 0; round < kUnpackRounds; ++round) {
      const int probe = found[round] + step < last ? found[round] + step : last;
      if (starts[probe] <= rows[round]) found[round] = probe;
    }
  }
  UNROLLED for (int round = 0; round < kUnpackRounds; ++round) {
    const i64 segment = first + found[round];
    const Run run = run_of(shape, offsets, segment);
    sources[round] = segment * shape->span.value + run.lead + units[round] - run.flat;
  }
}

KERNEL(kBlockThreads)
unpack(const MoveShape shape, GLOBAL const i64* offsets, GLOBAL const Unit* padded,
       GLOBAL Unit* flat) {
  const i64 warp = block_index() * (kBlockThreads / kWarp) + warp_index();
  const i64 group = quotient(warp, shape.parts);
  const i64 first = group * shape.group;
  if (first >= shape.count) return;
  const int segments = (int)smaller(shape.group, shape.count - first);
  const i64 end = offsets[first + segments] * shape.row.value;
  const i64 stride = kWarp * kUnpackRounds;
  const i64 part = warp - group * shape.parts.value;

  i64 next = offsets[first] * shape.row.value + part * stride + lane_index();
  ROLLED for (; next < end; next += shape.parts.value * stride) {
    i64 units[kUnpackRounds];
    i64 sources[kUnpackRounds];
    Unit held[kUnpackRounds];
    UNROLLED for (int round = 0; round < kUnpackRounds; ++round) {
      units[round] = smaller(next + round * kWarp, end - 1);
    }
    find_sources(&shape, offsets, first, segments - 1, units, sources);
    UNROLLED for (int round = 0; round < kUnpackRounds; ++round) {
      held[round] = padded[sources[round]];
    }
    UNROLLED for (int round = 0; round < kUnpackRounds; ++round) {
      if (next + round * kWarp < end) flat[next + round * kWarp] = held[round];
    }
  }
}
