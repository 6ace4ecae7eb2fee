// The window family. Nothing is ever taken out of a total, so a row affects only its own windows.
//
// A segment is cut into blocks of kWindowBlock rows. A long window is then a few loose rows, some
// whole blocks, and a prefix of the block that it ends in. The whole blocks are a shorter window
// over the blocks' totals, which is the same problem on fewer rows: the next level. So the work for
// a row is bounded, and its order depends only on the window's position and size.
//
// A level's starts and lengths are the batch's, shifted right. That leaves some rows unused, and
// saves building a table. A thread has one column.
//
// The emitter provides Number, FOLD and IDENTITY.

// Declares `task` and `column`, or returns if the thread is not among the first `tasks`.
#define OPEN_COLUMN(tasks)                                           \
  OPEN(const i64, offsets);                                          \
  OPEN(const Number, from);                                          \
  OPEN(Number, to);                                                  \
  const i64 thread = block_index() * kBlockThreads + thread_index(); \
  const i64 task = quotient(thread, level.width);                    \
  const i64 column = thread - task * level.width.value;              \
  if (task >= (tasks)) return

#define WINDOW_PARAMETERS                                                          \
  const WindowLevel level, BUFFER(const i64, offsets), BUFFER(const Number, from), \
      BUFFER(Number, to)

// The segment that has a row of the level, or that ends before it if the row is unused.
INLINE Segment segment_around(const WindowLevel* level, GLOBAL const i64* offsets, i64 row) {
  const int shift = (int)level->shift;
  const i64 last = ((row + 1) << shift) - 1;
  Segment segment = segment_in(offsets, level->length,
                               segment_with_row(offsets, level->length, level->count, last));
  segment.start >>= shift;
  segment.length >>= shift;
  return segment;
}

INLINE Number finished(const WindowLevel* level, Number total, i64 position) {
  return level->averages ? total / (Number)smaller(position + 1, level->size) : total;
}

KERNEL short_windows(WINDOW_PARAMETERS) {
  OPEN_COLUMN(level.rows);
  const Segment segment = segment_around(&level, offsets, task);
  const i64 position = task - segment.start;
  if (position >= segment.length) return;
  const int rows = (int)smaller(position + 1, level.size);
  GLOBAL const Number* row = from + thread - (rows - 1) * level.width.value;
  Number total = IDENTITY;
  for (int i = 0; i < rows; ++i, row += level.width.value) total = FOLD(total, *row);
  to[thread] = finished(&level, total, position);
}

// Makes the rows of `level` from those of the level before.
KERNEL total_blocks(WINDOW_PARAMETERS) {
  OPEN_COLUMN(level.rows);
  const Segment segment = segment_around(&level, offsets, task);
  const i64 block = task - segment.start;
  if (block >= segment.length) return;
  const i64 start = segment_in(offsets, level.length, segment.index).start >>
                    (int)(level.shift - kWindowBlockShift);
  GLOBAL const Number* const rows =
      from + (start + block * kWindowBlock) * level.width.value + column;
  Number total = IDENTITY;
  UNROLLED for (int i = 0; i < kWindowBlock; ++i) total = FOLD(total, rows[i * level.width.value]);
  to[thread] = total;
}

// The windows that end in the block at position `first`. `between` is the total of the whole blocks
// that they all hold. `from` and `to` are at the segment's start.
INLINE void write_block(const WindowLevel* level, GLOBAL const Number* from, GLOBAL Number* to,
                        i64 length, i64 first, Number between) {
  const i64 width = level->width.value;
  const i64 earliest = first - (level->size - 1);
  const int loose = kWindowBlock + (int)((level->size - 1) & (kWindowBlock - 1));
  Number earlier[kWindowBlock];  // The part of each window that lies before the block.
  Number total = between;
  UNROLLED for (int i = 2 * kWindowBlock - 2; i >= 0; --i) {
    if (i < loose && earliest + i >= 0) total = FOLD(from[(earliest + i) * width], total);
    if (i < kWindowBlock) earlier[i] = total;
  }
  Number own[kWindowBlock];
  UNROLLED for (int i = 0; i < kWindowBlock; ++i) {
    own[i] = first + i < length ? from[(first + i) * width] : IDENTITY;
  }
  total = IDENTITY;
  UNROLLED for (int i = 0; i < kWindowBlock; ++i) {
    if (first + i >= length) break;
    total = FOLD(total, own[i]);
    to[(first + i) * width] = finished(level, FOLD(earlier[i], total), first + i);
  }
}

// A thread takes the blocks that start in its kWindowBlock rows. `blocks` is the next level's
// result.
KERNEL long_windows(WINDOW_PARAMETERS, BUFFER(const Number, blocks)) {
  OPEN(const Number, blocks);
  OPEN_COLUMN(divide_up(level.rows, kWindowBlock));
  const i64 end = smaller((task + 1) * kWindowBlock, level.rows);
  ROLLED for (i64 row = task * kWindowBlock; row < end;) {
    const Segment segment = segment_around(&level, offsets, row);
    const i64 block = divide_up(row - segment.start, kWindowBlock);
    const i64 first = block * kWindowBlock;
    if (first < segment.length && segment.start + first < end) {
      const i64 before = (segment.start >> kWindowBlockShift) + block - 1;
      const i64 origin = segment.start * level.width.value + column;
      write_block(&level, from + origin, to + origin, segment.length, first,
                  block > 0 ? blocks[before * level.width.value + column] : IDENTITY);
    }
    row = larger(row + 1, segment.start + smaller(first + kWindowBlock, segment.length));
  }
}
