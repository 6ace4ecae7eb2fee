// The mask family: counts and lists true elements.
//
// Each block owns a part of the mask, and a thread reads 16 bytes of it at once. In `list_true` a
// block adds up the counts of the parts before its own. It then collects each tile's positions in
// shared memory, so that its stores are contiguous however dense the mask is.

enum { kMaskLine = 16, kMaskTile = kBlockThreads * kMaskLine };

typedef struct ALIGNED(16) {
  u32 words[4];
} MaskLine;

// A bit for each of the 16 elements from `first` on that is true and before `end`.
INLINE u32 true_bits(GLOBAL const u8* mask, i64 first, i64 end) {
  u32 bits = 0;
  if (first + kMaskLine > end) {
    ROLLED for (int i = 0; first + i < end; ++i) bits |= (mask[first + i] != 0 ? 1u : 0u) << i;
    return bits;
  }
  const MaskLine line = *(GLOBAL const MaskLine*)(mask + first);
  UNROLLED for (int i = 0; i < 4; ++i) {
    const u32 word = line.words[i];
    const u32 top_bits = (((word & 0x7f7f7f7fu) + 0x7f7f7f7fu) | word) & 0x80808080u;
    bits |= (top_bits * 0x00204081u >> 28) << 4 * i;
  }
  return bits;
}

KERNEL count_true(const i64 size, const i64 part, BUFFER(const u8, mask), BUFFER(i64, counts)) {
  OPEN(const u8, mask);
  OPEN(i64, counts);
  SHARED u64 warp_sums[kBlockThreads / kWarp];
  const i64 end = smaller((block_index() + 1) * part, size);
  u64 count = 0;
  for (i64 i = block_index() * part + thread_index() * kMaskLine; i < end; i += kMaskTile) {
    count += count_ones(true_bits(mask, i, end));
  }
  u64 total;
  sum_before(count, &total, warp_sums);
  if (thread_index() == 0) counts[block_index()] = (i64)total;
}

KERNEL list_true(const i64 size, const i64 part, BUFFER(const u8, mask), BUFFER(const i64, counts),
                 const i64 room, BUFFER(i64, indices)) {
  OPEN(const u8, mask);
  OPEN(const i64, counts);
  OPEN(i64, indices);
  SHARED u64 warp_sums[kBlockThreads / kWarp];
  SHARED u16 positions[kMaskTile];
  u64 earlier = 0;
  ROLLED for (int i = thread_index(); i < block_index(); i += kBlockThreads) earlier += counts[i];
  u64 start;
  sum_before(earlier, &start, warp_sums);

  const i64 end = smaller((block_index() + 1) * part, size);
  ROLLED for (i64 tile = block_index() * part; tile < end; tile += kMaskTile) {
    const int first = thread_index() * kMaskLine;
    u32 bits = true_bits(mask, tile + first, end);
    u64 found;
    int next = (int)sum_before(count_ones(bits), &found, warp_sums);
    ROLLED for (; bits != 0; bits &= bits - 1) positions[next++] = (u16)(first + first_lane(bits));
    block_barrier();
    const int stored = (int)smaller((i64)found, larger(room - (i64)start, 0));
    for (int i = thread_index(); i < stored; i += kBlockThreads) {
      indices[start + i] = tile + positions[i];
    }
    start += found;
  }
}
