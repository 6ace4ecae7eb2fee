// The join family. The runs' addresses are parameters of the kernel, so nothing is uploaded.

template <class Unit>
INLINE void copy_units(const u8* from, u8* to, int bytes) {
  const Unit* __restrict__ const source = (const Unit*)from;
  Unit* __restrict__ const target = (Unit*)to;
  const int units = bytes / (int)sizeof(Unit);
#pragma unroll 4
  for (int i = thread_index(); i < units; i += kBlockThreads) target[i] = source[i];
  const int last = units * (int)sizeof(Unit) + thread_index();
  if (last < bytes) to[last] = from[last];
}

KERNEL join_runs(const JoinTable table, u8* to) {
  int low = 0;
  for (int high = (int)table.count; high - low > 1;) {
    const int middle = (low + high) / 2;
    (table.runs[middle].first_block <= block_index() ? low : high) = middle;
  }
  const JoinRun run = table.runs[low];
  const i64 done = (block_index() - run.first_block) * kJoinBlockBytes;
  const int bytes = (int)smaller(run.bytes - done, kJoinBlockBytes);
  const u8* const from = (const u8*)run.from + done;
  to += run.start + done;

  const u64 low_bits = (u64)from | (u64)to;
  if (low_bits % 16 == 0) {
    copy_units<uint4>(from, to, bytes);
  } else if (low_bits % 4 == 0) {
    copy_units<u32>(from, to, bytes);
  } else if (low_bits % 2 == 0) {
    copy_units<u16>(from, to, bytes);
  } else {
    copy_units<u8>(from, to, bytes);
  }
}
