// One pass of a radix sort over a tile that a block holds in registers. Its warps take a run of the
// rows each.

typedef struct {
  int rows;
  int each;  // For a thread, with those past the end.
  int most;  // A constant bound on that, which frees the other registers.
  Key keys[kHeldRows];
  u32 positions[kHeldRows];
} Held;

#define FOR_HELD(i, held) FOR_ALL_HELD(i) if (i < (held)->most && i < (held)->each)

// The mask tells the compiler that a full tile has no row past its end.
INLINE int held_row(const Held* held, int i) {
  return ((warp_index() & (kBlockWarps - 1)) * held->each + i) * kWarp + lane_index();
}

INLINE void hold_rows(Held* held, const RadixPass* radix, u32 first, int rows, int each, int most) {
  held->rows = rows;
  held->each = each;
  held->most = most;
  FOR_ALL_HELD(i) {
    if (i >= most) continue;
    // A test around each load would make it wait for the one before.
    const i64 row =
        (i64)first + (rows == kTileRows ? held_row(held, i) : min(held_row(held, i), rows - 1));
    held->keys[i] = radix->from_keys[row];
    held->positions[i] = position_at(radix, row);
  }
}

typedef struct {
  u64 warp_sums[kBlockWarps];
  u32 staged[kTileRows];
  u32 counts[kBlockWarps * kDigits];
} BlockRoom;

// Turns each warp's count of each digit into its first slot: a running sum by digit, and then warp.
INLINE void counts_to_slots(LOCAL BlockRoom* room) {
  enum { kEach = kDigits / kWarp };
#define OWN_COUNT(i)                                                       \
  room->counts[((u32)thread_index() * kEach + i) % kBlockWarps * kDigits + \
               ((u32)thread_index() * kEach + i) / kBlockWarps]
  u32 counts[kEach];
  u32 sum = 0;
  UNROLLED for (int i = 0; i < kEach; ++i) sum += counts[i] = OWN_COUNT(i);
  u64 total;
  u32 slot = (u32)sum_before(sum, &total, room->warp_sums);
  UNROLLED for (int i = 0; i < kEach; ++i) {
    OWN_COUNT(i) = slot;
    slot += counts[i];
  }
}

INLINE void exchange(const Held* held, u32* words, const u32* slots, LOCAL u32* staged) {
  FOR_HELD(i, held) staged[slots[i]] = words[i];
  block_barrier();
  FOR_HELD(i, held) words[i] = staged[held_row(held, i)];
  block_barrier();
}

// Sorts the rows by one digit. Those past the end get the last digit, and so stay there. The first
// warp's counts end as the rows at which the digits start.
INLINE void sort_held(const SortShape* shape, Held* held, int pass, LOCAL BlockRoom* room) {
  LOCAL u32* const own = room->counts + warp_index() * kDigits;
  u32 slots[kHeldRows];
  clear_counts(own);
  FOR_HELD(i, held) {
    const int padding = held_row(held, i) < held->rows ? 0 : kDigits - 1;
    const int digit = digit_in(ordered(shape, held->keys[i]), pass) | padding;
    slots[i] = claim(digit, own) * kDigits + digit;  // One register holds both.
  }
  block_barrier();
  counts_to_slots(room);
  block_barrier();
  FOR_HELD(i, held) slots[i] = own[slots[i] % kDigits] + slots[i] / kDigits;
  // A word at a time, so that wide keys fit. Each goes out at the bottom and comes in at the top.
  UNROLLED for (int word = 0; word < (int)sizeof(Key) / 4; ++word) {
    u32 words[kHeldRows];
    FOR_HELD(i, held) words[i] = (u32)held->keys[i];
    exchange(held, words, slots, room->staged);
    FOR_HELD(i, held) {
      held->keys[i] = (Key)((u64)held->keys[i] >> 32) | (Key)words[i] << (8 * sizeof(Key) - 32);
    }
  }
  if (!KEYS_ONLY) exchange(held, held->positions, slots, room->staged);
}
