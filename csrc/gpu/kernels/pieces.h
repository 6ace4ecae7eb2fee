// Finding segments and their pieces. Without offsets, every segment has `length` rows.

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

INLINE bool is_medium(Segment segment) {
  return segment.length > kShortRows && segment.length <= kMediumRows;
}

// The pieces of equal-length segments need no list. Each covers `chunks_each` chunks.
INLINE Piece piece_at(GLOBAL const Piece* pieces, i64 length, i64 item, i64 chunks_each) {
  if (pieces) return pieces[item];
  const i64 chunks = divide_up(length, kChunkRows);
  const i64 per_segment = divide_up(chunks, chunks_each);
  const i64 segment = item / per_segment;
  const Piece piece = {segment, segment * chunks, (item - segment * per_segment) * chunks_each};
  return piece;
}

INLINE int rows_of_chunk(Segment segment, Piece piece) {
  return (int)smaller(segment.length - piece.chunk * kChunkRows, kChunkRows);
}
