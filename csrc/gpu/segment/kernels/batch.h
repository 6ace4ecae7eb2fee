// What the kernels of the segment family share, whether they reduce or scan.
//
// A pack is the vector of COLUMNS adjacent columns that one thread loads. A team is the threads
// that share a segment: LANES packs wide, which makes a column tile, and DEPTH rows deep.

#define TEAM_THREADS (LANES * DEPTH)
#define BLOCK_TEAMS (kBlockThreads / TEAM_THREADS)

// What every thread of a launch knows.
typedef struct {
  Operands operands;
  GLOBAL const i64* offsets;  // Null if all segments have `length` rows.
  i64 length;
  i64 packs;  // In a row.
} Batch;

// Where a row is one pack the compiler knows it, which simplifies every address.
#define BATCH(shape, offsets) \
  {{OPERAND_NAMES}, offsets, shape.length, ONE_PACK ? 1 : shape.packs.value}

INLINE Segment segment_at(const Batch* batch, i64 index) {
  return segment_in(batch->offsets, batch->length, index);
}

// Reads one pack of a row. `offset` counts packs from the start of the batch. `known` may be null.
INLINE void read_row(const Batch* batch, const Known* known, i64 segment, i64 position, i64 index,
                     i64 pack, i64 offset, Row* row) {
  load_row(&batch->operands, known, batch->packs, pack, segment, batch->length, index, position,
           offset, row);
}

// Which part of its team's work a thread has, and which part of the launch the team has.
typedef struct {
  i64 item;  // Which medium segment, chunk or group.
  i64 pack;
  int team_row;  // The first that it takes of the rows that the team takes at once.
  bool active;   // False beyond the last column. Such a thread only joins barriers and shuffles.
} Member;

INLINE i64 team_index(void) {
  return block_index() * BLOCK_TEAMS + (int)((u32)thread_index() / TEAM_THREADS);
}

// Whether the team only fills up the last block.
INLINE bool is_idle(const SegmentShape* shape) {
  return BLOCK_TEAMS > 1 && team_index() >= shape->teams;
}

INLINE Member member_of(const SegmentShape* shape, i64 team) {
  const int thread = thread_index() & (TEAM_THREADS - 1);
  Member member = {team, 0, thread / LANES * ACCUMULATORS, true};
  if (!ONE_PACK) {
    member.item = quotient(team, shape->column_tiles);
    const i64 pack = (team - member.item * shape->column_tiles.value) * LANES + thread % LANES;
    member.active = pack < shape->packs.value;
    member.pack = member.active ? pack : 0;
  }
  return member;
}

INLINE bool is_writer(Member member) { return member.team_row == 0 && member.active; }
