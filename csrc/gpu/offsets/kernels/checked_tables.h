// Segment tables whose lengths the host never sees.
//
// Such a table is its offsets, a flag that says whether the lengths were bad, the longest length,
// and its schedule. Bad lengths are replaced with even ones, so every other kernel can trust the
// offsets. `spoil` then keeps what was computed from them from passing as data.
//
// For a few segments, one block does it all in `small_table`. Many take `widen_lengths`, the
// kernels of offsets.h, `check_table` and those of schedule.h.

INLINE i64 number_at(const TableShape* shape, GLOBAL const u8* numbers, i64 i) {
  return shape->is_int32 ? (i64)((GLOBAL const i32*)numbers)[i] : ((GLOBAL const i64*)numbers)[i];
}

INLINE i64 length_at(const TableShape* shape, GLOBAL const u8* numbers, i64 i) {
  const i64 number = number_at(shape, numbers, i);
  return shape->is_offsets ? (i64)((u64)number_at(shape, numbers, i + 1) - (u64)number) : number;
}

INLINE i64 start_of(const TableShape* shape, GLOBAL const u8* numbers) {
  return shape->is_offsets ? number_at(shape, numbers, 0) : 0;
}

INLINE bool is_bad(const TableShape* shape, i64 start, LengthRange range) {
  return start != 0 || range.shortest < 0 || range.total != shape->total ||
         range.longest > shape->limit;
}

INLINE i64 even_offset(const TableShape* shape, i64 i) {
  return smaller(i * divide_up(shape->total, larger(shape->count, 1)), shape->total);
}

INLINE void write_status(const TableShape* shape, i64 start, LengthRange range,
                         GLOBAL const i64* inherited, GLOBAL i64* table, GLOBAL Fault* fault) {
  i64 flag = is_bad(shape, start, range) ? 1 : 0;
  if (inherited) flag |= *inherited;
  table[shape->count + 1] = flag;
  table[shape->count + 2] = range.longest;
  if (start != 0) {
    note_fault(fault, kBadStart, 0, start, 0);
  } else if (range.shortest < 0) {
    note_fault(fault, shape->is_offsets ? kFallingOffset : kBadLength, 0, range.shortest, 0);
  } else if (range.total != shape->total) {
    note_fault(fault, kBadTotal, 0, range.total, shape->total);
  } else if (range.longest > shape->limit) {
    note_fault(fault, kTooLong, 0, range.longest, shape->limit);
  }
}

#define TABLE_PARAMETERS                                                           \
  const TableShape shape, BUFFER(const u8, numbers), BUFFER(const i64, inherited), \
      BUFFER(i64, table), BUFFER(Fault, fault)

#define OPEN_TABLE            \
  OPEN(const u8, numbers);    \
  OPEN(const i64, inherited); \
  OPEN(i64, table);           \
  OPEN(Fault, fault)

KERNEL small_table(TABLE_PARAMETERS) {
  OPEN_TABLE;
  SHARED LengthRange ranges[kBlockThreads];
  SHARED u64 warp_sums[kBlockThreads / kWarp];
  GLOBAL i64* const ends = table + 1;  // They start as lengths.
  GLOBAL i64* const schedule = ends + shape.count + kTableStatusWords;
  const i64 start = start_of(&shape, numbers);
  LengthRange range = {0, 0, 0};
  ROLLED for (i64 i = thread_index(); i < shape.count; i += kBlockThreads) {
    const i64 length = length_at(&shape, numbers, i);
    const LengthRange one = {length, length, length};
    range = join_ranges(range, one);
    ends[i] = length;
  }
  clear_lists(shape.room, schedule, thread_index(), kBlockThreads);
  range = join_block(range, ranges);

  if (thread_index() == 0) {
    table[0] = 0;
    write_status(&shape, start, range, inherited, table, fault);
  }
  const i64 replaced = is_bad(&shape, start, range) ? shape.count : 0;
  ROLLED for (i64 i = thread_index(); i < replaced; i += kBlockThreads) {
    ends[i] = even_offset(&shape, i + 1) - even_offset(&shape, i);
  }
  block_barrier();
  u64 reached = 0;
  ROLLED for (i64 tile = 0; tile < shape.count; tile += kScanTile) {
    reached = scan_tile(tile, shape.count, reached, ends, ends, warp_sums);
  }
  block_barrier();
  ROLLED for (i64 part = 0; part * kBlockThreads * kScheduleRounds < shape.count; ++part) {
    list_segments(part, shape.count, shape.room, table, schedule);
  }
}

KERNEL widen_lengths(const TableShape shape, BUFFER(const u8, numbers), BUFFER(i64, lengths)) {
  OPEN(const u8, numbers);
  OPEN(i64, lengths);
  const i64 i = block_index() * kBlockThreads + thread_index();
  if (i < shape.count) lengths[i] = length_at(&shape, numbers, i);
}

KERNEL check_table(TABLE_PARAMETERS, BUFFER(const LengthRange, range)) {
  OPEN_TABLE;
  OPEN(const LengthRange, range);
  const i64 start = start_of(&shape, numbers);
  const i64 i = block_index() * kBlockThreads + thread_index();
  if (i == 0) write_status(&shape, start, *range, inherited, table, fault);
  if (i < shape.count && is_bad(&shape, start, *range)) table[i + 1] = even_offset(&shape, i + 1);
}

// `flag` starts at 0.
KERNEL compare_tables(const i64 count, BUFFER(const i64, a), BUFFER(const i64, b),
                      BUFFER(i64, flag), BUFFER(Fault, fault)) {
  OPEN(const i64, a);
  OPEN(const i64, b);
  OPEN(i64, flag);
  OPEN(Fault, fault);
  const i64 i = block_index() * kBlockThreads + thread_index();
  if (i >= count || a[i + 1] == b[i + 1]) return;
  if (fetch_add(flag, 1) == 0) note_fault(fault, kUnequalTables, 0, i, 0);
}

INLINE bool is_set(GLOBAL const i64* flag) { return flag && *flag != 0; }

INLINE void set_bits(GLOBAL u16* buffer, i64 halves, i64 threads) {
  const i64 thread = block_index() * kBlockThreads + thread_index();
  ROLLED for (i64 i = thread; i < halves; i += threads) buffer[i] = 0xffff;
}

// Unused flags and buffers are null.
KERNEL spoil(const SpoilShape shape, BUFFER(const i64, flag0), BUFFER(const i64, flag1),
             BUFFER(const i64, flag2), BUFFER(const i64, flag3), BUFFER(u16, out0),
             BUFFER(u16, out1), BUFFER(u16, out2), BUFFER(u16, out3)) {
  if (!is_set(START(const i64, flag0)) && !is_set(START(const i64, flag1)) &&
      !is_set(START(const i64, flag2)) && !is_set(START(const i64, flag3))) {
    return;
  }
  set_bits(START(u16, out0), shape.halves[0], shape.threads);
  set_bits(START(u16, out1), shape.halves[1], shape.threads);
  set_bits(START(u16, out2), shape.halves[2], shape.threads);
  set_bits(START(u16, out3), shape.halves[3], shape.threads);
}
