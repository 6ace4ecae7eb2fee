// A GEMM's epilogue: an elementwise Program on its accumulators, in place of storing them.
//
// With split-K the GEMM stores its partial sums as usual, and the kernel that merges them runs the
// Program. If the epilogue REDUCES over each segment's rows, the GEMM leaves a partial result for
// each few rows, in its chunk's slot, and `fold_parts` combines those in order.
//
// The emitter provides the struct Inputs, and:
//
//   load_inputs(epilogue, at, inputs)
//   run_epilogue(epilogue, at, inputs, values)   `values` has the product. The Program's results
//                                                are stored, or one replaces it (see EpilogueForm)
//   fold(a, b), FOLD_IDENTITY, store_folded(operands, index, value)

#if !REDUCES

// A thread for each pack of the result.
KERNEL merge_splits(const MergeShape shape, BUFFER(const i64, offsets),
                    BUFFER(const Number, partials), BUFFER(Stored, unused) EPILOGUE_PARAMETERS) {
  OPEN(const i64, offsets);
  OPEN(const Number, partials);
  const Epilogue epilogue = EPILOGUE;
  const i64 thread = block_index() * kBlockThreads + thread_index();
  const i64 line = quotient(thread, shape.packs);
  const i64 column = (thread - line * shape.packs.value) * COLUMNS;
  const i64 out = line * shape.columns + column;
  if (out >= shape.elements) return;
  const i64 matrix = quotient(out, shape.matrix);
  const i64 index = out - matrix * shape.matrix.value;
  const i64 outer = quotient(matrix, shape.inner);
  const PackIndex at = {
      outer, matrix - outer * shape.inner.value,           index / shape.columns, column,
      out,   (int)smaller(shape.columns - column, COLUMNS)};
  const Splits splits = splits_of(&shape, offsets, matrix);
  Inputs inputs;
  load_inputs(&epilogue, at, &inputs);
  Number values[COLUMNS];
  EACH_COLUMN values[c] = c < at.count ? sum_of_splits(&shape, partials, splits, index + c) : 0;
  run_epilogue(&epilogue, at, &inputs, values);
}

#else

// Where the GEMM leaves a part's results. Their row is padded to whole packs.
INLINE GLOBAL Number* part_at(const MatmulShape* shape, GLOBAL Number* partials, i64 part) {
  return partials + part * ((shape->columns + kFoldPack - 1) & -kFoldPack);
}

typedef struct ALIGNED(16) {
  Number at[kFoldPack];
} FoldPack;

INLINE FoldPack identity_pack() {
  FoldPack pack;
  UNROLLED for (int c = 0; c < kFoldPack; ++c) pack.at[c] = FOLD_IDENTITY;
  return pack;
}

INLINE FoldPack fold_packs(FoldPack a, FoldPack b) {
  UNROLLED for (int c = 0; c < kFoldPack; ++c) a.at[c] = fold(a.at[c], b.at[c]);
  return a;
}

// Most runs are short, so the last few loads must be in flight together like the others.
INLINE FoldPack fold_run(GLOBAL const FoldPack* first, int count, i64 stride) {
  enum { kInFlight = 8 };
  FoldPack result = identity_pack();
  ROLLED for (; count > 0; count -= kInFlight, first += kInFlight * stride) {
    FoldPack packs[kInFlight];
    UNROLLED for (int i = 0; i < kInFlight; ++i) {
      packs[i] = identity_pack();
      if (i < count) packs[i] = first[i * stride];
    }
    UNROLLED for (int i = 0; i < kInFlight; ++i) result = fold_packs(result, packs[i]);
  }
  return result;
}

// A thread for each pack of each segment. Long segments first take a launch with a thread for each
// pack of each chunk, which changes the speed and not the order.
KERNEL fold_parts(const FoldShape shape, BUFFER(const i64, offsets), BUFFER(const Chunk, chunks),
                  BUFFER(FoldPack, partials) EPILOGUE_PARAMETERS) {
  OPEN(const i64, offsets);
  OPEN(const Chunk, chunks);
  OPEN(FoldPack, partials);
  const Epilogue epilogue = EPILOGUE;
  const i64 thread = block_index() * kBlockThreads + thread_index();
  const i64 item = quotient(thread, shape.packs);
  if (item >= shape.items) return;
  const i64 segment = shape.is_first ? chunks[item].segment : item;
  if (segment < 0) return;
  const i64 packs = shape.packs.value;
  const i64 pack = thread - item * packs;
  const i64 slot = first_slot(offsets, segment, shape.chunk);
  const i64 parts = quotient(offsets[segment + 1] - offsets[segment] + shape.part_rows.value - 1,
                             shape.part_rows);
  GLOBAL FoldPack* const first = partials + slot * shape.chunk_parts * packs + pack;
  if (shape.is_first) {
    // A chunk takes the group that starts in it, if one does.
    const i64 start = (item - slot) * shape.chunk_parts;
    const i64 part = divide_up(start, kFoldFan) * kFoldFan;
    if (part >= smaller(start + shape.chunk_parts, parts)) return;
    GLOBAL FoldPack* const group = first + part * packs;
    *group = fold_run(group, (int)smaller(parts - part, kFoldFan), packs);
    return;
  }
  const FoldPack result = shape.has_groups
                              ? fold_run(first, (int)divide_up(parts, kFoldFan), kFoldFan * packs)
                              : fold_run(first, (int)parts, packs);
  UNROLLED for (int c = 0; c < kFoldPack; ++c) {
    const i64 column = pack * kFoldPack + c;
    if (column < shape.columns) {
      store_folded(&epilogue.operands, item * shape.columns + column, result.at[c]);
    }
  }
}

#endif
