// Turns lengths into offsets, and finds out whether they were valid.
//
// Each block owns a chunk of the lengths. `measure_lengths` sums up each chunk. In
// `write_offsets` a block adds the sums of the chunks before its own, then scans that a tile at
// a time. One more block does the first half only, and so learns the range of the whole batch.
//
// The lengths may be negative or overflow. The range reports that, and the offsets then just wrap.

enum { kScanTile = kBlockThreads * kScanRounds };

INLINE LengthRange join_ranges(LengthRange a, LengthRange b) {
  const u64 limit = ~(u64)0 >> 1;
  const u64 total = (u64)a.total + (u64)b.total;
  const LengthRange range = {(i64)(total < limit ? total : limit), larger(a.longest, b.longest),
                             smaller(a.shortest, b.shortest)};
  return range;
}

INLINE LengthRange join_block(LengthRange range, LOCAL LengthRange* ranges) {
  const int thread = thread_index();
  ranges[thread] = range;
  block_barrier();
  ROLLED for (int distance = kBlockThreads / 2; distance > 0; distance /= 2) {
    if (thread < distance) ranges[thread] = join_ranges(ranges[thread], ranges[thread + distance]);
    block_barrier();
  }
  return ranges[0];
}

KERNEL measure_lengths(const i64 count, const i64 chunk, BUFFER(const i64, lengths),
                       BUFFER(LengthRange, of_chunk)) {
  OPEN(const i64, lengths);
  OPEN(LengthRange, of_chunk);
  SHARED LengthRange ranges[kBlockThreads];
  const i64 end = smaller((block_index() + 1) * chunk, count);
  LengthRange range = {0, 0, 0};
#pragma unroll 4
  for (i64 i = block_index() * chunk + thread_index(); i < end; i += kBlockThreads) {
    const i64 length = lengths[i];
    const LengthRange one = {length, length, length};
    range = join_ranges(range, one);
  }
  range = join_block(range, ranges);
  if (thread_index() == 0) of_chunk[block_index()] = range;
}

// Writes the ends of the tile's segments, given the start of its first. Returns the last end.
INLINE u64 scan_tile(i64 tile, i64 count, u64 start, GLOBAL const i64* lengths, GLOBAL i64* ends,
                     LOCAL u64* warp_sums) {
  const int warp = warp_index();
  const i64 first = tile + warp * kWarp * kScanRounds + lane_index();
  u64 sums[kScanRounds];
  UNROLLED for (int round = 0; round < kScanRounds; ++round) {
    sums[round] = first + round * kWarp < count ? (u64)lengths[first + round * kWarp] : 0;
  }
  u64 running = 0;
  UNROLLED for (int round = 0; round < kScanRounds; ++round) {
    sums[round] = running + scan_warp(sums[round]);
    running = warp_shuffle(u64, sums[round], kWarp - 1);
  }

  block_barrier();  // The previous tile may still be reading.
  if (lane_index() == 0) warp_sums[warp] = running;
  block_barrier();
  u64 warp_start = start;
#pragma unroll 8
  for (int other = 0; other < kBlockThreads / kWarp; ++other) {
    if (other == warp) warp_start = start;
    start += warp_sums[other];
  }
  UNROLLED for (int round = 0; round < kScanRounds; ++round) {
    const i64 segment = first + round * kWarp;
    if (segment < count) ends[segment] = (i64)(warp_start + sums[round]);
  }
  return start;
}

// `chunk` is a whole number of tiles. The last block leaves the batch's range after the others.
KERNEL write_offsets(const i64 count, const i64 chunk, BUFFER(const i64, lengths),
                     BUFFER(LengthRange, of_chunk), BUFFER(i64, offsets)) {
  OPEN(const i64, lengths);
  OPEN(LengthRange, of_chunk);
  OPEN(i64, offsets);
  SHARED LengthRange ranges[kBlockThreads];
  SHARED u64 warp_sums[kBlockThreads / kWarp];
  LengthRange before = {0, 0, 0};
  ROLLED for (int i = thread_index(); i < block_index(); i += kBlockThreads) {
    before = join_ranges(before, of_chunk[i]);
  }
  before = join_block(before, ranges);

  const i64 begin = block_index() * chunk;
  if (begin >= count && thread_index() == 0) {
    of_chunk[block_index()] = before;
    offsets[0] = 0;
  }
  u64 start = (u64)before.total;
  ROLLED for (i64 tile = begin; tile < smaller(begin + chunk, count); tile += kScanTile) {
    start = scan_tile(tile, count, start, lengths, offsets + 1, warp_sums);
  }
}
