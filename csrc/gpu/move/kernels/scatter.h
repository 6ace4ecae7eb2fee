// The move family's scatter, in units of UNIT_BYTES. Neighbouring threads write neighbouring units.
//
// It skips the ids that review_ids.h has marked as `outdated`, and writes nothing after a fault
// (see FaultRecords::launch_and_raise).

INLINE Unit unit_of_word(u64 word) {
#if UNIT_BYTES == 16
  const Unit unit = {{word, word}};
  return unit;
#else
  return (Unit)word;
#endif
}

#define READ_AXIS(name, i)                \
  ScatterStrides name;                    \
  if ((i) < kScatterAxes) {               \
    name = shape.axes[i];                 \
  } else {                                \
    name = more_axes[(i) - kScatterAxes]; \
  }

#define EACH_ROUND UNROLLED for (int round = 0; round < kScatterRounds; ++round)

KERNEL scatter(const ScatterShape shape, BUFFER(const ScatterStrides, more_axes),
               BUFFER(const u8, named), BUFFER(const u8, outdated), BUFFER(const Fault, fault),
               BUFFER(Fault, report), BUFFER(const Unit, from), BUFFER(Unit, to)) {
  OPEN(const ScatterStrides, more_axes);
  OPEN(const u8, named);
  OPEN(const u8, outdated);
  OPEN(const Fault, fault);
  OPEN(Fault, report);
  OPEN(const Unit, from);
  OPEN(Unit, to);
  GLOBAL const i64* const ids = (GLOBAL const i64*)named;
  const i64 first = block_index() * (kBlockThreads * kScatterRounds) + thread_index();
  const i64 noted = fault ? fault->noted : 0;
  if (report && first == 0) {
    report->noted = noted;
    memory_fence();
  }
  if (first >= shape.units) return;

  i64 index[kScatterRounds], row[kScatterRounds], source[kScatterRounds], target[kScatterRounds];
  EACH_ROUND {
    index[round] = smaller(first + round * kBlockThreads, shape.units - 1);
    row[round] = source[round] = target[round] = 0;
  }
  const int rank = (int)shape.rank;
  ROLLED for (int i = 0; i < rank; ++i) {
    READ_AXIS(axis, i)
    EACH_ROUND {
      const i64 rest = i + 1 < rank ? quotient(index[round], axis.size) : 0;
      const i64 position = index[round] - rest * axis.size.value;
      source[round] += position * axis.from;
      target[round] += position * axis.to;
      if (i == (int)shape.id_axis) row[round] = position;
      index[round] = rest;
    }
  }

  if (shape.is_mask) {
    EACH_ROUND index[round] = named[row[round]] != 0 ? row[round] : -1;
  } else {
    EACH_ROUND index[round] = wrapped(ids[row[round]], shape.wraps, shape.rows);
  }
  bool writes[kScatterRounds];
  EACH_ROUND {
    const bool is_outdated = outdated && outdated[row[round]] != 0;
    writes[round] = first + round * kBlockThreads < shape.units && noted == 0 &&
                    (u64)index[round] < (u64)shape.rows && !is_outdated;
    if (!writes[round]) index[round] = 0;
  }

  const int end = rank + (int)shape.picked;
  ROLLED for (int i = rank; i < end; ++i) {
    READ_AXIS(axis, i)
    EACH_ROUND {
      const i64 rest = i + 1 < end ? quotient(index[round], axis.size) : 0;
      target[round] += (index[round] - rest * axis.size.value) * axis.to;
      index[round] = rest;
    }
  }

  const Unit fill = unit_of_word(shape.fill);
  Unit held[kScatterRounds];
  EACH_ROUND {
    held[round] = fill;
    if (writes[round] && !shape.fills) held[round] = from[source[round]];
  }
  EACH_ROUND {
    if (writes[round]) to[target[round]] = held[round];
  }
}

// For a mask of single units along one axis, where the index math above would cost more than
// memory.
KERNEL fill_masked(const ScatterShape shape, BUFFER(const u8, mask), BUFFER(const Unit, from),
                   BUFFER(Unit, to)) {
  OPEN(const u8, mask);
  OPEN(const Unit, from);
  OPEN(Unit, to);
  const i64 first = block_index() * (kBlockThreads * kMaskedRounds) + thread_index();
  const int left = (int)smaller(shape.units - first, kBlockThreads * kMaskedRounds);
  Unit value = unit_of_word(shape.fill);
  if (!shape.fills) value = from[0];
  u8 writes[kMaskedRounds];
  UNROLLED for (int round = 0; round < kMaskedRounds; ++round) {
    writes[round] = round * kBlockThreads < left ? mask[first + round * kBlockThreads] : 0;
  }
  const i64 stride = shape.axes[1].to;
  UNROLLED for (int round = 0; round < kMaskedRounds; ++round) {
    if (writes[round] != 0) to[first * stride + round * kBlockThreads * stride] = value;
  }
}
