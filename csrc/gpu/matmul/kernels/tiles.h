// The matmul family: which tile of which GEMM a block computes.
//
// Tiles are numbered by job, then by row, then by column. A job is one matrix of the batch, or with
// split-K one range of its depth: where there are too few tiles to fill the device, each split
// writes its accumulators to `partials`, and merge_splits adds those in order.
//
// A product for each segment is a grouped GEMM. Segments are first cut into chunks of up to `chunk`
// rows, and a chunk is a job. Segment s gets the slots from offsets[s] / chunk + s on. That leaves
// up to one unused slot after each segment, but it needs no scan and no read-back, and gives a
// large segment as many blocks as it has tiles.
//
// The emitter provides the types Stored and Number, and `widen` and `narrow` between them.

typedef struct {
  i64 outer;  // With `inner`, the index in the batch. For a segment, `inner` is its index.
  i64 inner;
  i64 row;     // These three are where it starts in a and b. Rows of segments, and the depth of
  i64 column;  // segments, count from the start of the batch.
  i64 start;
  i64 depth;  // May be 0.
  int rows;   // At most the tile's. With 0, there is nothing to do.
  int columns;
  i64 out;  // The index of its first element in the result, or in the partials.
} GemmTile;

INLINE GemmTile tile_at(const MatmulShape* shape, GLOBAL const Chunk* chunks, i64 job, i64 row_tile,
                        i64 column_tile, int tile_rows, int tile_columns) {
  GemmTile tile = {0, 0, row_tile * tile_rows, column_tile * tile_columns, 0, shape->depth, 0,
                   0, 0};
  tile.rows = (int)smaller(shape->rows - tile.row, tile_rows);
  tile.columns = (int)smaller(shape->columns - tile.column, tile_columns);
  if (shape->cut == kCutNothing) {
    const i64 matrix = quotient(job, shape->splits);
    tile.outer = quotient(matrix, shape->inner);
    tile.inner = matrix - tile.outer * shape->inner.value;
    tile.start = (job - matrix * shape->splits.value) * shape->chunk;
    tile.depth = smaller(shape->depth - tile.start, shape->chunk);
  } else {
    const Chunk chunk = chunks[job];
    tile.inner = chunk.segment;
    if (shape->cut == kCutRows) {
      tile.row = chunk.first;
      tile.rows = (int)chunk.size;
      job = 0;
    } else {
      tile.start = chunk.first;
      tile.depth = chunk.size;
      if (chunk.segment < 0) tile.rows = 0;
    }
  }
  tile.out = (job * shape->rows + tile.row) * shape->columns + tile.column;
  return tile;
}

INLINE GemmTile nth_tile(const MatmulShape* shape, GLOBAL const Chunk* chunks, i64 index,
                         int tile_rows, int tile_columns) {
  const i64 line = quotient(index, shape->column_tiles);
  const i64 job = quotient(line, shape->row_tiles);
  return tile_at(shape, chunks, job, line - job * shape->row_tiles.value,
                 index - line * shape->column_tiles.value, tile_rows, tile_columns);
}

// The index of a tile's first element in an operand.
INLINE i64 offset_in_a(const MatmulShape* shape, const GemmTile* tile) {
  return tile->outer * shape->a.outer + tile->inner * shape->a.inner + tile->row * shape->a.line +
         tile->start * shape->a.depth;
}

INLINE i64 offset_in_b(const MatmulShape* shape, const GemmTile* tile) {
  return tile->outer * shape->b.outer + tile->inner * shape->b.inner +
         tile->column * shape->b.line + tile->start * shape->b.depth;
}

INLINE i64 first_slot(GLOBAL const i64* offsets, i64 segment, Divisor chunk) {
  return quotient(offsets[segment], chunk) + segment;
}

// A thread for each slot.
KERNEL cut_chunks(const ChunkShape shape, BUFFER(const i64, offsets), BUFFER(Chunk, chunks)) {
  OPEN(const i64, offsets);
  OPEN(Chunk, chunks);
  const i64 slot = block_index() * kBlockThreads + thread_index();
  if (slot >= shape.slots) return;
  // The last segment whose first slot is not after this one.
  i64 segment = larger(slot - (shape.slots - shape.count), 0);
  for (i64 end = smaller(slot + 1, shape.count); end - segment > 1;) {
    const i64 middle = segment + (end - segment) / 2;
    if (first_slot(offsets, middle, shape.chunk) <= slot) {
      segment = middle;
    } else {
      end = middle;
    }
  }
  const i64 index = slot - first_slot(offsets, segment, shape.chunk);
  const i64 first = offsets[segment] + index * shape.chunk.value;
  const i64 size = smaller(offsets[segment + 1] - first, shape.chunk.value);
  const Chunk chunk = {index == 0 || size > 0 ? segment : -1, first, larger(size, 0)};
  chunks[slot] = chunk;
}

// The split-K sums of one matrix of the result lie in `count` consecutive matrices of the partials.
typedef struct {
  i64 first;
  i64 count;
} Splits;

INLINE Splits splits_of(const MergeShape* shape, GLOBAL const i64* offsets, i64 matrix) {
  Splits splits = {matrix * shape->splits, shape->splits};
  if (shape->splits == 0) {
    splits.first = first_slot(offsets, matrix, shape->chunk);
    splits.count =
        quotient(offsets[matrix + 1] - offsets[matrix] + shape->chunk.value - 1, shape->chunk);
  }
  return splits;
}

// Of the element with this index in its matrix.
INLINE Number sum_of_splits(const MergeShape* shape, GLOBAL const Number* partials, Splits splits,
                            i64 index) {
  GLOBAL const Number* partial = partials + splits.first * shape->matrix.value + index;
  Number total = 0;
  for (i64 split = 0; split < splits.count; ++split) total += partial[split * shape->matrix.value];
  return total;
}

#if !HAS_EPILOGUE

#define EPILOGUE_PARAMETERS

// A thread for each element of the result.
KERNEL merge_splits(const MergeShape shape, BUFFER(const i64, offsets),
                    BUFFER(const Number, partials), BUFFER(Stored, out)) {
  OPEN(const i64, offsets);
  OPEN(const Number, partials);
  OPEN(Stored, out);
  const i64 index = block_index() * kBlockThreads + thread_index();
  if (index >= shape.elements) return;
  const i64 matrix = quotient(index, shape.matrix);
  out[index] = narrow(sum_of_splits(&shape, partials, splits_of(&shape, offsets, matrix),
                                    index - matrix * shape.matrix.value));
}

#endif
