// Finds the segment that has a row of the batch, which saves building a schedule. Without offsets,
// every segment has `length` rows.

INLINE i64 segment_with_row(GLOBAL const i64* offsets, i64 length, i64 count, i64 row) {
  if (!offsets) return row / length;
  i64 low = 0;
  for (i64 high = count - 1; low < high;) {
    const i64 middle = low + (high - low) / 2;
    if (offsets[middle + 1] > row) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}
