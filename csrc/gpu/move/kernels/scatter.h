// The move family's scatter, in units of UNIT_BYTES. Neighbouring threads write neighbouring units.
//
// Of several ids that name one row, only the last writes. Among many, `claim` finds it first: it
// leaves in each id's slot the highest number, counted from 1, of the ids that equal it. A maximum
// does not depend on the order of the atomics.

INLINE u64 first_slot(i64 id, i64 slot_bits) {
  return (u64)id * 0x9e3779b97f4a7c15UL >> (64 - slot_bits);
}

INLINE u64 next_slot(u64 slot, i64 slot_bits) { return (slot + 1) & (((u64)1 << slot_bits) - 1); }

// The last ids go first, so that their duplicates seldom need an atomic.
KERNEL claim(const ScatterShape shape, BUFFER(const i64, ids), BUFFER(u32, claims)) {
  OPEN(const i64, ids);
  OPEN(u32, claims);
  const i64 number = shape.count - (block_index() * kBlockThreads + thread_index());
  if (number <= 0) return;
  const i64 id = ids[number - 1];
  if (id < 0) return;
  u64 slot = id;
  if (shape.test == kIfClaimedByHash) {
    ROLLED for (slot = first_slot(id, shape.slot_bits);; slot = next_slot(slot, shape.slot_bits)) {
      u32 holder = claims[slot];
      if (holder == 0) holder = atomic_cmpxchg(claims + slot, 0u, (u32)number);
      if (holder == 0) return;
      if (ids[holder - 1] == id) break;
    }
  }
  if (claims[slot] < number) atomic_max(claims + slot, (u32)number);
}

INLINE bool is_last(i64 row, i64 id, i64 count, i64 test, i64 slot_bits, GLOBAL const i64* ids,
                    GLOBAL const u32* claims) {
  if (test == kIfClaimed) return claims[id] == row + 1;
  if (test == kIfNoneLater) {
    int later = 0;
    for (int other = (int)row + 1; other < (int)count; ++other) later |= ids[other] == id;
    return later == 0;
  }
  ROLLED for (u64 slot = first_slot(id, slot_bits);; slot = next_slot(slot, slot_bits)) {
    const u32 holder = claims[slot];
    if (holder == row + 1) return true;
    if (ids[holder - 1] == id) return false;
  }
}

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
               BUFFER(const u8, named), BUFFER(const u32, claims), BUFFER(const Unit, from),
               BUFFER(Unit, to)) {
  OPEN(const ScatterStrides, more_axes);
  OPEN(const u8, named);
  OPEN(const u32, claims);
  OPEN(const Unit, from);
  OPEN(Unit, to);
  GLOBAL const i64* const ids = (GLOBAL const i64*)named;
  const i64 first = block_index() * (kBlockThreads * kScatterRounds) + thread_index();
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

  if (shape.test == kIfMasked) {
    EACH_ROUND index[round] = named[row[round]] != 0 ? row[round] : -1;
  } else {
    EACH_ROUND index[round] = ids[row[round]];
  }
  bool writes[kScatterRounds];
  EACH_ROUND {
    writes[round] = first + round * kBlockThreads < shape.units && index[round] >= 0;
    if (writes[round] && shape.test >= kIfNoneLater) {
      writes[round] =
          is_last(row[round], index[round], shape.count, shape.test, shape.slot_bits, ids, claims);
    }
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
