// The radix sort of long segments, with a block for each tile. A pass takes a launch to count and
// one to scatter. The counts are laid out as (segment, digit, tile), so their running sum, which
// the host has taken in between, gives the offsets.

typedef struct {
  SortMemory memory;
  RadixPass radix;
  u32 first;
  int rows;
  i64 tiles;    // In its segment.
  i64 entries;  // Where those of its segment start among the counts.
} Tile;

INLINE i64 entry_of(const Tile* tile, u32 digit) {
  return tile->entries + digit * tile->tiles + tile->first / kTileRows;
}

// `needed` has the passes that any long segment needs, once the first has been counted.
#define TILE_PARAMETERS SORT_PARAMETERS, BUFFER(const Task, tasks), BUFFER(u32, needed)

// A list has a task for each chunk, and a tile goes to its first.
#define OPEN_TILE(known_passes)                                               \
  OPEN(const i64, offsets);                                                   \
  OPEN(const Task, tasks);                                                    \
  OPEN(u32, needed);                                                          \
  const int pass = (int)shape.pass;                                           \
  const u32 passes = known_passes;                                            \
  if ((passes >> pass & 1) == 0) return;                                      \
  const Task task = task_at(tasks, shape.length, block_index(), kTileChunks); \
  if (is_unused(task) || task.chunk % kTileChunks != 0) return;               \
  const Segment segment = segment_in(offsets, shape.length, task.segment);    \
  const SortMemory memory = MEMORY_OF(segment);                               \
  Tile tile;                                                                  \
  tile.memory = memory;                                                       \
  tile.radix = radix_pass(&shape, &memory, passes, pass);                     \
  tile.first = (u32)(task.chunk * kChunkRows);                                \
  tile.rows = (int)smaller(segment.length - tile.first, kTileRows);           \
  tile.tiles = divide_up(segment.length, kTileRows);                          \
  tile.entries = (tasks ? task.first_slot : task.segment * tile.tiles) * kDigits

KERNEL count_tiles(TILE_PARAMETERS, BUFFER(i64, all_counts)) {
  SHARED u32 counts[kDigits + 1];  // The last is for rows past the end.
  SHARED u32 needed_here;
  OPEN_TILE(pass == 0 ? 1 : *needed);
  OPEN(i64, all_counts);
  GLOBAL const Key* const from = tile.radix.from_keys + tile.first;
  Key loaded[kHeldRows];
  FOR_ALL_HELD(i) loaded[i] = from[(u32)min(i * kBlockThreads + thread_index(), tile.rows - 1)];
  FOR_DIGITS(digit) counts[digit] = 0;
  if (thread_index() == 0) needed_here = counts[kDigits] = 0;
  block_barrier();
  FOR_ALL_HELD(i) {
    const int digit = digit_in(ordered(&shape, loaded[i]), pass);
    atomic_add(counts + (i * kBlockThreads + thread_index() < tile.rows ? digit : kDigits), 1u);
  }
  if (pass == 0) {
    Key differing = 0;
    FOR_ALL_HELD(i) differing |= differences(&shape, loaded[i], *memory.keys);
    const u32 by_warp = needed_passes(&shape, differing);
    if (lane_index() == 0) atomic_or(&needed_here, by_warp);
  }
  block_barrier();
  if (pass == 0 && thread_index() == 0) atomic_or(needed, needed_here);
  FOR_DIGITS(digit) all_counts[entry_of(&tile, digit)] = counts[digit];
  rejoin_block();
}

// Where in the segment the tile's rows with this digit go.
INLINE u32 offset_of(const Tile* tile, GLOBAL const i64* sums, u32 digit) {
  return (u32)(sums[entry_of(tile, digit)] - sums[tile->entries]);
}

#if STAGES
// Moves a tile's rows to their offsets. It is first sorted by the digit, so that neighboring
// threads write neighboring rows.
INLINE void scatter_tile(const SortShape* shape, const Tile* tile, int rows, GLOBAL const i64* sums,
                         LOCAL u32* offsets, LOCAL BlockRoom* room) {
  const int pass = (int)shape->pass;
  Held held;
  hold_rows(&held, &tile->radix, tile->first, rows, kHeldRows, kHeldRows);
  FOR_DIGITS(digit) offsets[digit] = offset_of(tile, sums, digit);
  sort_held(shape, &held, pass, room);
  FOR_DIGITS(digit) offsets[digit] -= room->counts[digit];
  block_barrier();
  FOR_HELD(i, &held) {
    const int row = held_row(&held, i);
    const u32 offset = offsets[digit_in(ordered(shape, held.keys[i]), pass)] + row;
    if (row < rows)
      put_row(shape, &tile->memory, &tile->radix, offset, held.keys[i], held.positions[i]);
  }
}
#endif

// As many blocks as leave registers for the rows that they hold.
RESIDENT_KERNEL(3 + KEYS_ONLY - sizeof(Key) / 8)
scatter_tiles(TILE_PARAMETERS, BUFFER(const i64, sums)) {
  SHARED u32 starts[kDigits];
#if STAGES
  SHARED BlockRoom room;
#endif
  OPEN_TILE(*needed);
  OPEN(const i64, sums);
#if STAGES
  if (HAS_WARPS && tile.rows == kTileRows) {  // The compiler then drops every test of a row.
    scatter_tile(&shape, &tile, kTileRows, sums, starts, &room);
  } else {
    scatter_tile(&shape, &tile, tile.rows, sums, starts, &room);
  }
  rejoin_block();
#else
  if (warp_index() != 0) return;
  for (u32 digit = lane_index(); digit < kDigits; digit += kWarp) {
    starts[digit] = offset_of(&tile, sums, digit);
  }
  warp_barrier();
  scatter_rows(&shape, &memory, &tile.radix, pass, tile.first, tile.rows, starts);
#endif
}
