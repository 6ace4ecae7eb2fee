// What comes before a scatter: checks a user's ids, and marks each id that a later one repeats as
// `outdated`. Ids are numbered from 1.

INLINE i64 wrapped(i64 id, i64 wraps, i64 rows) { return wraps && id < 0 ? id + rows : id; }

INLINE u64 hash_of(i64 id) { return (u64)id * 0x9e3779b97f4a7c15UL; }

INLINE bool is_repeated_later(const ReviewShape* shape, GLOBAL const i64* ids, i64 id, int number) {
  int repeats = 0;
  for (int later = number; later < (int)shape->count; ++later) {
    repeats |= wrapped(ids[later], shape->checks, shape->rows) == id;
  }
  return repeats != 0;
}

// It misses some repeats, but spares the table most atomics on a common id, such as padding.
INLINE bool is_repeated_in_block(i64 id, LOCAL i64* block_ids, LOCAL u32* latest) {
  const int own = thread_index();
  const int slot = (int)(hash_of(id) >> 56) & (kBlockThreads - 1);
  block_ids[own] = id;
  latest[own] = 0;
  block_barrier();
  atomic_max(latest + slot, (u32)own);
  block_barrier();
  return latest[slot] != own && block_ids[latest[slot]] == id;
}

// These two leave the highest number in an id's slot, and return the one that was there, or 0.

INLINE u32 claim_directly(const ReviewShape* shape, GLOBAL u32* claims, i64 id, u32 number) {
  // A look costs nearly as much as an atomic, so it pays only if ids are sure to repeat.
  const u32 holder = shape->count > shape->rows ? claims[id] : 0;
  return holder > number ? holder : atomic_max(claims + id, number);
}

// Above its number a slot has more of the hash, which tells most other ids apart with no load.
INLINE u32 claim_by_hash(const ReviewShape* shape, GLOBAL const i64* ids, GLOBAL u32* claims,
                         i64 id, u32 number) {
  const u32 number_mask = ((u32)1 << shape->number_bits) - 1;
  const u64 slot_mask = ((u64)1 << shape->slot_bits) - 1;
  const u64 hash = hash_of(id);
  const u32 claim = ((u32)(hash << shape->slot_bits >> 32) & ~number_mask) | number;
  ROLLED for (u64 slot = hash >> (64 - shape->slot_bits);; slot = (slot + 1) & slot_mask) {
    const u32 held = atomic_cmpxchg(claims + slot, 0u, claim);
    if (held == 0) return 0;
    if ((held ^ claim) <= number_mask &&
        wrapped(ids[(held & number_mask) - 1], shape->checks, shape->rows) == id) {
      return (held > claim ? held : atomic_max(claims + slot, claim)) & number_mask;
    }
  }
}

// Whenever two numbers meet in a slot the lower is outdated, so the order of the atomics does not
// matter. The last ids go first, so that their duplicates need fewer.
KERNEL review_ids(const ReviewShape shape, BUFFER(const i64, ids), BUFFER(u32, claims),
                  BUFFER(u8, outdated), BUFFER(Fault, fault), BUFFER(const u8, prefetched)) {
  OPEN(const i64, ids);
  OPEN(u32, claims);
  OPEN(u8, outdated);
  OPEN(Fault, fault);
  OPEN(const u8, prefetched);
  SHARED i64 block_ids[kBlockThreads];
  SHARED u32 latest[kBlockThreads];
  const i64 number = shape.count - (block_index() + 1) * kBlockThreads + thread_index() + 1;
  i64 id = -1;
  if (number > 0) {
    id = ids[number - 1];
    if (shape.checks) id = check_index(fault, shape.indexer, true, id, shape.rows);
  }
  const bool is_repeated = is_repeated_in_block(id, block_ids, latest);
  if (id < 0 || shape.search == kNoSearch) return;

  if (is_repeated) {
    outdated[number - 1] = 1;
  } else if (shape.search == kByComparison) {
    outdated[number - 1] = is_repeated_later(&shape, ids, id, (int)number);
  } else {
    if (prefetched) prefetch_byte(prefetched + id * shape.row_pitch);
    const u32 other = shape.search == kByClaims
                          ? claim_directly(&shape, claims, id, (u32)number)
                          : claim_by_hash(&shape, ids, claims, id, (u32)number);
    if (other != 0) outdated[smaller(other, number) - 1] = 1;
  }
}
