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
//   are
//                                                stored, or one replaces it (see EpilogueForm)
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

INLINE Number fold_run(GLOBAL const Number* first, i64 count, i64 stride) {
  Number result = FOLD_IDENTITY;
#pragma unroll 8
  for (i64 i = 0; i < count; ++i) result = fold(result, first[i * stride]);
  return result;
}

// A thread for each column of each segment. Long segments first take a launch with a thread for
// each column of each chunk, which changes the speed and not the order.
KERNEL fold_parts(const FoldShape shape, BUFFER(const i64, offsets), BUFFER(const Chunk, chunks),
                  BUFFER(Number, partials) EPILOGUE_PARAMETERS) {
  OPEN(const i64, offsets);
  OPEN(const Chunk, chunks);
  OPEN(Number, partials);
  const Epilogue epilogue = EPILOGUE;
  const i64 thread = block_index() * kBlockThreads + thread_index();
  const i64 item = quotient(thread, shape.columns);
  if (item >= shape.items) return;
  const i64 segment = shape.is_first ? chunks[item].segment : item;
  if (segment < 0) return;
  const i64 columns = shape.columns.value;
  const i64 slot = first_slot(offsets, segment, shape.chunk);
  const i64 parts = divide_up(offsets[segment + 1] - offsets[segment], shape.part_rows);
  GLOBAL Number* const first =
      partials + slot * shape.chunk_parts * columns + (thread - item * columns);
  if (shape.is_first) {
    const i64 part = (item - slot) * shape.chunk_parts;
    if (part % kFoldFan != 0 || part >= parts) return;
    first[part * columns] =
        fold_run(first + part * columns, smaller(parts - part, kFoldFan), columns);
    return;
  }
  Number result = FOLD_IDENTITY;
  for (i64 part = 0; part < parts; part += kFoldFan) {
    GLOBAL const Number* const group = first + part * columns;
    result =
        fold(result,
             shape.has_groups ? *group : fold_run(group, smaller(parts - part, kFoldFan), columns));
  }
  store_folded(&epilogue.operands, thread, result);
}

#endif
