// Finds the segment, or the chunk of one, that a team works on. Without offsets, every segment has
// `length` rows.

typedef struct {
  i64 index;
  i64 start;
  i64 length;
} Segment;

INLINE Segment segment_in(GLOBAL const i64* offsets, i64 length, i64 index) {
  Segment segment = {index, index * length, length};
  if (offsets) {
    segment.start = offsets[index];
    segment.length = offsets[index + 1] - segment.start;
  }
  return segment;
}

// The segment for team `item`: an entry of `mediums`, or without that list segment `item` itself,
// which may then not be medium. An unused entry gives no rows.
INLINE Segment offered_in(GLOBAL const i64* offsets, i64 length, GLOBAL const i64* mediums,
                          i64 item) {
  const i64 index = mediums ? mediums[item] : item;
  const Segment none = {0, 0, 0};
  if (index < 0) return none;
  return segment_in(offsets, length, index);
}

INLINE bool is_unused(Task task) { return task.segment < 0; }

INLINE bool is_medium(Segment segment) {
  return segment.length > kShortRows && segment.length <= kMediumRows;
}

// The tasks of equal-length segments need no list. Each covers `chunks_each` chunks.
INLINE Task task_at(GLOBAL const Task* tasks, i64 length, i64 item, i64 chunks_each) {
  if (tasks) return tasks[item];
  const i64 chunks = divide_up(length, kChunkRows);
  const i64 per_segment = divide_up(chunks, chunks_each);
  const i64 segment = item / per_segment;
  const Task task = {segment, segment * chunks, (item - segment * per_segment) * chunks_each};
  return task;
}

INLINE int rows_of_chunk(Segment segment, Task task) {
  return (int)smaller(segment.length - task.chunk * kChunkRows, kChunkRows);
}
