// What every radix sort shares: the digits of keys, the passes that are needed, and the memory that
// each reads and writes.
//
// The emitter provides KEY, KEYS_ONLY and DIGIT_BITS.

typedef KEY Key;

enum {
  kDigits = 1 << DIGIT_BITS,
  kBlockWarps = kBlockThreads / kWarp,
  kHeldRows = kTileRows / kBlockThreads
};

#if HAS_WARPS
#define FOR_ALL_HELD(i) UNROLLED for (int i = 0; i < kHeldRows; ++i)
#else
#define FOR_ALL_HELD(i) ROLLED for (int i = 0; i < kHeldRows; ++i)
#endif

#define FOR_DIGITS(digit) \
  ROLLED for (u32 digit = thread_index(); digit < kDigits; digit += kBlockThreads)

#define TOP_BIT ((Key)1 << (8 * sizeof(Key) - 1))

// An unsigned integer with the key's order. A key is always stored with its own bits, which tell -0
// from 0 and one NaN from another.
INLINE Key ordered(const SortShape* shape, Key bits) {
  const Key sign = (Key)(shape->float_sign | shape->integer_sign);
  const Key key = (bits & (Key)shape->float_sign) != 0 ? 0 - bits : bits ^ sign;
  return ((bits & ~TOP_BIT) > (Key)shape->infinity ? ~(Key)0 : key) ^ (Key)shape->flip;
}

INLINE int digit_in(Key key, int pass) { return (int)(key >> (pass * DIGIT_BITS)) & (kDigits - 1); }

// The bits in which two keys differ, apart from those that only repeat an integer's sign.
INLINE Key differences(const SortShape* shape, Key a, Key b) {
  const Key bits = ordered(shape, a) ^ ordered(shape, b);
  return (bits & (Key)shape->integer_sign) != 0 ? bits ^ ~TOP_BIT : bits;
}

// A bit for each pass that the differences of this warp's lanes need. The first is always needed.
INLINE u32 needed_passes(const SortShape* shape, Key differing) {
  u32 needed = 1;
  ROLLED for (int pass = 1; pass < shape->passes; ++pass) {
    if (warp_ballot(digit_in(differing, pass) != 0) != 0) needed |= 1u << pass;
  }
  return needed;
}

// The memory of a sort, from one segment's start.
typedef struct {
  GLOBAL const Key* keys;
  GLOBAL Key* spare;      // The passes write these two in turn,
  GLOBAL Key* sorted;     // and the last writes this one.
  GLOBAL u32* positions;  // Two copies of the batch's, likewise.
  GLOBAL i64* order;
} SortMemory;

INLINE void put_result(const SortShape* shape, const SortMemory* memory, u32 offset, Key key,
                       u32 position) {
  if (KEYS_ONLY || shape->groups > 0) memory->sorted[offset] = key;
  if (!KEYS_ONLY) memory->order[offset] = position;
}

typedef struct {
  GLOBAL const Key* from_keys;
  GLOBAL Key* to_keys;
  GLOBAL const u32* from_positions;
  GLOBAL u32* to_positions;
  bool is_first;
  bool is_last;
} RadixPass;

INLINE RadixPass radix_pass(const SortShape* shape, const SortMemory* memory, u32 needed,
                            int pass) {
  const int later = count_ones(needed >> pass) - 1;
  const bool to_spare = (later & 1) != 0;
  GLOBAL const Key* const written = to_spare ? memory->sorted : memory->spare;
  const RadixPass radix = {pass == 0 ? memory->keys : written,
                           to_spare ? memory->spare : memory->sorted,
                           memory->positions + (to_spare ? shape->total : 0),
                           memory->positions + (to_spare ? 0 : shape->total),
                           pass == 0,
                           later == 0};
  return radix;
}

INLINE u32 position_at(const RadixPass* radix, i64 row) {
  return KEYS_ONLY || radix->is_first ? (u32)row : radix->from_positions[row];
}

INLINE void put_row(const SortShape* shape, const SortMemory* memory, const RadixPass* radix,
                    u32 offset, Key key, u32 position) {
  if (!KEYS_ONLY && radix->is_last) {
    put_result(shape, memory, offset, key, position);
  } else {
    radix->to_keys[offset] = key;
    if (!KEYS_ONLY) radix->to_positions[offset] = position;
  }
}

INLINE void clear_counts(LOCAL u32* counts) {
  UNROLLED for (int i = 0; i < kDigits / kWarp; ++i) counts[i * kWarp + lane_index()] = 0;
  warp_barrier();
}

// Adds each lane's digit to the warp's counts, in the order of the lanes, and returns what it had
// counted before. That makes the sort stable.
INLINE u32 claim(int digit, LOCAL u32* counts) {
  u32 peers = ~0u;  // The lanes with the same digit.
  UNROLLED for (int bit = 0; bit < DIGIT_BITS; ++bit) peers &= warp_agreeing(digit, 1u << bit);
  const u32 before = counts[digit] + count_ones(peers & ((1u << lane_index()) - 1));
  warp_barrier();
  if (peers >> lane_index() == 1) counts[digit] = before + 1;
  warp_barrier();
  return before;
}

// A warp moves some rows straight to the `offsets` of their digits.
INLINE void scatter_rows(const SortShape* shape, const SortMemory* memory, const RadixPass* radix,
                         int pass, u32 first, int rows, LOCAL u32* offsets) {
  ROLLED for (int done = 0; done < rows; done += kWarp) {
    const bool is_present = done + lane_index() < rows;
    const u32 row = first + done + lane_index();
    const Key key = is_present ? radix->from_keys[row] : 0;
    const u32 offset = claim(digit_in(ordered(shape, key), pass), offsets);
    if (is_present) put_row(shape, memory, radix, offset, key, position_at(radix, row));
  }
  warp_barrier();
}
