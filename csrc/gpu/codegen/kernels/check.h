// Bounds-checks an index, for the Program's `check` instruction.

INLINE i64 check_index(GLOBAL Fault* fault, i64 indexer, bool wraps, i64 index, i64 size) {
  const i64 position = wraps && index < 0 ? index + size : index;
  if ((u64)position < (u64)size) return position;
  note_fault(fault, kBadIndex, indexer, index, size);
  return BAD_ID;
}
