// The group family. Every row writes its index at its id, and whichever write lands last has
// elected the leader. `elected` needs no clearing: only the entries that are written are read.

KERNEL elect_leaders(const i64 rows, BUFFER(const i64, ids), BUFFER(u32, elected)) {
  OPEN(const i64, ids);
  OPEN(u32, elected);
  const i64 row = block_index() * kBlockThreads + thread_index();
  if (row < rows && ids[row] >= 0) elected[ids[row]] = (u32)row;
}

KERNEL read_leaders(const i64 rows, BUFFER(const i64, ids), BUFFER(const u32, elected),
                    BUFFER(i64, leaders)) {
  OPEN(const i64, ids);
  OPEN(const u32, elected);
  OPEN(i64, leaders);
  const i64 row = block_index() * kBlockThreads + thread_index();
  if (row < rows) leaders[row] = ids[row] < 0 ? -1 : (i64)elected[ids[row]];
}
