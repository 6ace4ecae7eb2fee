// Kind::check.

INLINE i64 check_index(GLOBAL Fault* fault, i64 indexer, bool wraps, i64 index, i64 size) {
  const i64 place = wraps && index < 0 ? index + size : index;
  if ((u64)place < (u64)size) return place;
  note_fault(fault, kBadIndex, indexer, index, size);
  return BAD_ID;
}
